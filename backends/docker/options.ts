import { z } from "zod";
import { commonOptionsSchema, pathSchema, textSchema } from "../../src/environment/options.ts";
import { sizeSchema } from "../../src/environment/units.ts";

export const DEFAULT_IMAGE = "python:3.13-slim";
export const DEFAULT_PIDS_LIMIT = 4096;
export const WORK_FOLDER = "/workspace";

// Both names go into the path of a request, so neither may hold a `..`, a `?` or a `#`.
const imageSchema = z
  .string()
  .regex(/^(?!.*(\.\.|\/\/|\/\.))[\w[][\w.:/@[\]-]{0,511}$/, `expected the name of an image, such as ${DEFAULT_IMAGE}`);
const containerSchema = z.string().regex(/^[a-z\d][\w.-]{0,255}$/i, "expected the name or the id of a container");

const USER_HINT = 'expected a name or a number, perhaps with a group: "app", 1000 or "1000:1000"';
const GPUS_HINT = 'expected "all", a number of GPUs, or "device=0,1"';

export const dockerOptionsSchema = commonOptionsSchema.extend({
  image: imageSchema.default(DEFAULT_IMAGE).describe("The image to start. It is pulled if the engine lacks it."),
  host: pathSchema
    .optional()
    .describe("The engine's unix://, tcp:// or ssh:// address. By default it is found as the docker command finds it."),
  user: z
    .union([z.int().nonnegative(), z.string().regex(/^[\w.$@-]+(:[\w.$@-]+)?$/, USER_HINT)], USER_HINT)
    .transform(String)
    .optional()
    .describe('Whom commands run as: "app", 1000 or "1000:1000". By default, the image\'s user.'),
  runAsHostUser: z
    .boolean()
    .default(false)
    .describe("Run commands with this process's user and group ids, so that files made in a volume are yours."),
  volumes: z
    .array(textSchema.regex(/^([^:]+:)?\/[^:]*(:[\w,]+)?$/, 'expected "SOURCE:/target" or "SOURCE:/target:ro"'))
    .default([])
    .describe('Folders of the engine\'s machine, or named volumes, to mount, as for docker run -v: "./data:/data:ro".'),
  gpus: z
    .union([z.int().positive(), z.string().regex(/^(all|[1-9]\d*|("?)device=[\w:,-]+\2)$/, GPUS_HINT)], GPUS_HINT)
    .transform((gpus) => String(gpus).replaceAll('"', ""))
    .optional()
    .describe('The GPUs to pass in: "all", a number, or "device=0,1".'),
  runtime: pathSchema.optional().describe("An OCI runtime that the engine knows, such as runsc for gVisor."),
  container: containerSchema
    .optional()
    .describe("A running container to attach to, in place of a new one. It is never stopped or removed."),
  shmSize: sizeSchema.optional().describe('The size of /dev/shm, such as "1GB". The engine\'s default is 64 MB.'),
  pidsLimit: z
    .int()
    .min(16)
    .optional()
    .describe(`The most processes and threads that the sandbox may hold. By default, ${DEFAULT_PIDS_LIMIT}.`),
  capAdd: z
    .array(z.string().regex(/^[a-z_]+$/i, "expected the name of a capability, such as SYS_PTRACE"))
    .default([])
    .describe("Linux capabilities to add to the few that a package manager needs."),
  disk: sizeSchema
    .optional()
    .describe('The most that commands may write outside volumes, such as "20GB". It needs storage with quotas.'),
  extraArgs: z
    .array(textSchema)
    .default([])
    .describe("Flags of docker run. The common ones are understood, and any other is refused by name."),
});

export type DockerOptions = z.input<typeof dockerOptionsSchema>;
export type ParsedOptions = z.output<typeof dockerOptionsSchema>;

/** Whom commands run as, or undefined for the image's own user. */
export function userOf({ user, runAsHostUser }: ParsedOptions): string | undefined {
  return runAsHostUser ? `${process.getuid?.()}:${process.getgid?.()}` : user;
}
