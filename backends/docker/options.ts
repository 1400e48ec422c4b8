import { z } from "zod";
import { commonOptionsSchema, pathSchema, textSchema } from "../../src/environment/options.ts";
import { sizeSchema } from "../../src/environment/units.ts";
import { DEFAULT_IMAGE, IMAGE_HINT } from "../defaults.ts";

export const DEFAULT_PIDS_LIMIT = 4096;

// Both names go into the path of a request, so neither may hold a `..`, a `?` or a `#`.
const imageSchema = z.string().regex(/^(?!.*(\.\.|\/\/|\/\.))[\w[][\w.:/@[\]-]{0,511}$/, IMAGE_HINT);
const containerSchema = z.string().regex(/^[a-z\d][\w.-]{0,255}$/i, "expected the name or the id of a container");

const USER_HINT = 'expected a name or a number, perhaps with a group: "app", 1000 or "1000:1000"';
const GPUS_HINT = 'expected "all", a number of GPUs, or "device=0,1"';

export const dockerOptionsSchema = commonOptionsSchema.extend({
  image: imageSchema.default(DEFAULT_IMAGE).describe("The image to start. It is pulled if the engine lacks it."),
  host: pathSchema
    .optional()
    .describe(
      "The engine: `unix:///PATH`, `tcp://HOST:PORT` or `ssh://USER@HOST`. By default, the one that `docker` finds.",
    ),
  user: z
    .union([z.int().nonnegative(), z.string().regex(/^[\w.$@-]+(:[\w.$@-]+)?$/, USER_HINT)], USER_HINT)
    .transform(String)
    .optional()
    .describe("Whom commands run as: `app`, `1000` or `1000:1000`. By default, the image's user."),
  runAsHostUser: z
    .boolean()
    .default(false)
    .describe(
      "Run commands with this process's user and group ids, so that files made in a volume are yours. Under " +
        "a rootless engine leave it off: the container's root is already you.",
    ),
  volumes: z
    .array(textSchema.regex(/^([^:]+:)?\/[^:]*(:[\w,]+)?$/, 'expected "SOURCE:/target" or "SOURCE:/target:ro"'))
    .default([])
    .describe(
      "Folders or named volumes to mount, as for `docker run -v`: `./data:/data:ro`. A source is on the " +
        "engine's machine, so one that starts with `.` or `~` is refused for a remote engine. `sync` works " +
        "with any engine.",
    ),
  gpus: z
    .union([z.int().positive(), z.string().regex(/^(all|[1-9]\d*|("?)device=[\w:,-]+\2)$/, GPUS_HINT)], GPUS_HINT)
    .transform((gpus) => String(gpus).replaceAll('"', ""))
    .optional()
    .describe("The GPUs to pass in: `all`, a number, or `device=0,1`."),
  runtime: pathSchema
    .optional()
    .describe("An OCI runtime that the engine knows, such as `runsc` for gVisor. By default, the engine's."),
  container: containerSchema
    .optional()
    .describe("A running container to attach to, in place of a new one. It is never stopped or removed."),
  shmSize: sizeSchema.optional().describe("The size of `/dev/shm`. By default, the engine's, usually 64 MB."),
  pidsLimit: z
    .int()
    .min(16)
    .optional()
    .describe(`The most processes and threads that the sandbox may hold. By default, ${DEFAULT_PIDS_LIMIT}.`),
  capAdd: z
    .array(z.string().regex(/^[a-z_]+$/i, "expected the name of a capability, such as SYS_PTRACE"))
    .default([])
    .describe("Linux capabilities, such as `SYS_PTRACE`, to add to the few that a package manager needs."),
  disk: sizeSchema
    .optional()
    .describe(
      "The most that commands may write outside volumes. It needs storage with quotas, such as overlay2 on " +
        "XFS with `pquota`, and is refused elsewhere.",
    ),
  extraArgs: z
    .array(textSchema)
    .default([])
    .describe("Flags of `docker run`. The common ones are understood, and any other is refused by name."),
});

export type DockerOptions = z.input<typeof dockerOptionsSchema>;
export type ParsedOptions = z.output<typeof dockerOptionsSchema>;

/** Whom commands run as, or undefined for the image's own user. */
export function userOf({ user, runAsHostUser }: ParsedOptions): string | undefined {
  return runAsHostUser ? `${process.getuid?.()}:${process.getgid?.()}` : user;
}
