import { createEnvironment, type EnvironmentOptions } from "../src/index.ts";
import { lab, type Server } from "../test/support/servers.ts";
import type { Shell } from "./peers/shell.ts";

export interface BenchBackend {
  name: string;
  needs: Server[];
  options: EnvironmentOptions;
}

/** Without the start-up files of whoever runs the benchmark, which `execFile` does not read either. */
export const local: BenchBackend = { name: "local", needs: [], options: { backend: "local", autoSourceBashrc: false } };

export const docker: BenchBackend = {
  name: "Docker",
  needs: ["docker"],
  options: { backend: "docker", image: lab.pythonImage },
};

export const ssh: BenchBackend = {
  name: "SSH",
  needs: ["ssh"],
  options: { backend: "ssh", ...lab.ssh, config: "none" },
};

/** Ours, in the shape that the peers have. */
export async function openGuesthouse(options: EnvironmentOptions): Promise<Shell> {
  const env = await createEnvironment(options);
  return { run: async (command) => (await env.execute(command)).stdout, [Symbol.asyncDispose]: () => env.cleanup() };
}
