import { execFile } from "node:child_process";
import { promisify } from "node:util";
import {
  type Backend,
  BaseEnvironment,
  commonOptionsSchema,
  type Hooks,
  inheritedVariables,
  type Sandbox,
  startChildProcess,
} from "guesthouse";
import { z } from "zod";

const schema = commonOptionsSchema.extend({
  container: z.string().min(1).describe("The name of a container that is already running."),
});
type Options = z.output<typeof schema>;

const clientVariables = () => ({ ...inheritedVariables(), DOCKER_HOST: process.env.DOCKER_HOST });

/** Runs commands in a container that something else has started, such as a dev container. */
export default class DockerExecEnvironment extends BaseEnvironment<Options> {
  static readonly backend: Backend<Options> = {
    name: "docker_exec",
    options: schema,
    channel: "bytes",
    stdin: "piped",
    isolates: false, // the container is not ours, so we promise nothing about it
    enforces: [], // so network, cpu, memory and persistent are refused
    async probe({ container }) {
      const probe = { subject: "container", scope: "machine" } as const;
      try {
        await promisify(execFile)("docker", ["exec", "--", container, "true"], { env: clientVariables() });
        return { probe };
      } catch (cause) {
        const message = `Docker cannot enter ${container}. Start that container.`;
        return { probe, problem: { reason: "unreachable", remediation: ["start_service"], message, cause } };
      }
    },
  };

  readonly workFolder = `/tmp/guesthouse-work-${this.id}`;

  constructor(options: z.input<typeof schema>, hooks?: Hooks) {
    super(DockerExecEnvironment.backend, options, hooks);
  }

  protected async open(): Promise<Sandbox> {
    const prefix = ["docker", "exec", "--interactive", "--", this.options.container];
    return {
      id: `${this.options.container}:${this.workFolder}`,
      disposableFolders: [this.workFolder],
      startProcess: (argv) => startChildProcess([...prefix, ...argv], { env: clientVariables() }),
      destroy: () => Promise.resolve(),
    };
  }
}
