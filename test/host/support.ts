import { afterAll, beforeAll, onTestFinished } from "vitest";
import { Host } from "../../src/host/index.ts";
import { type BaseEnvironment, createEnvironment } from "../../src/index.ts";

export { REFUSED, resultOf } from "../../src/conformance/guest.ts";

/** One environment for a file's tests, and a way to make Hosts on it that close after each test. */
export function useHosts(hostOptions = {}, environmentOptions = {}) {
  let environment: BaseEnvironment;
  beforeAll(async () => {
    environment = await createEnvironment({ backend: "local", autoSourceBashrc: false, ...environmentOptions });
  });
  afterAll(() => environment.cleanup());
  return Object.assign(
    (options = {}) => {
      const host = new Host({ environment, ...hostOptions, ...options });
      onTestFinished(() => host.close());
      return host;
    },
    { environment: () => environment },
  );
}

/** How a Run ended, in a form that is short to compare. */
export function endOf({ disposition, error }) {
  return error ? `${disposition} ${error.stage} ${error.code}` : disposition;
}
