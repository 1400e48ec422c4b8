import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createEnvironment } from "../../src/index.ts";
import { project } from "../support/cli.ts";
import { tree } from "./world.ts";

test("a sandbox cannot write to Guesthouse's own state or cache, where a mapping holds them", async () => {
  const [host, remote] = [project(), project()];
  vi.stubEnv("XDG_STATE_HOME", join(host, "state"));
  vi.stubEnv("XDG_CACHE_HOME", join(host, "cache"));
  onTestFinished(() => void vi.unstubAllEnvs());
  await using env = await createEnvironment({ backend: "local", autoSourceBashrc: false, sync: [{ host, remote }] });
  await env.execute("for f in {state,cache}/{guesthouse,other}; do mkdir -p $f && touch $f/planted; done");
  const planted = Object.keys(tree(host)).filter((path) => path.endsWith("planted"));
  expect(planted.sort()).toEqual(["cache/other/planted", "state/other/planted"]);
});
