import { describe, test } from "vitest";
import { type Server, whyAbsent } from "./servers.ts";

export { lab } from "./servers.ts";

/** Tests that need one or more of the lab's servers. Without them they are skipped, with the reason. */
export function describeWith(servers: Server | Server[], name: string, body: () => void) {
  const reason = whyAbsent(...[servers].flat());
  if (reason) test(name, ({ skip }) => skip(reason));
  else describe(name, body);
}
