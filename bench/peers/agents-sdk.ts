import { setTracingDisabled } from "@openai/agents-core";
import { DockerSandboxClient } from "@openai/agents-core/sandbox/local";
import type { Shell } from "./shell.ts";

setTracingDisabled(true);

/** The OpenAI Agents SDK's Docker sandbox. It runs the `docker` program, which finds the engine at `DOCKER_HOST`. */
export default async function openAgentsSdk(image: string): Promise<Shell> {
  const session = await new DockerSandboxClient({ image, networkMode: "none" }).create();
  return {
    // Its default, a login shell, would be slower, and no other peer pays for one.
    run: async (cmd) => (await session.exec({ cmd, shell: "/bin/bash", login: false })).stdout,
    [Symbol.asyncDispose]: () => session.close(),
  };
}
