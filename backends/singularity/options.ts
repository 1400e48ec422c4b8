import { z } from "zod";
import { commonOptionsSchema, pathSchema, textSchema } from "../../src/environment/options.ts";
import { launcherOptions } from "../launcher.ts";
import { folderOptions } from "../supervised/folders.ts";

const bindSchema = textSchema.regex(
  /^[^:]+(:\/[^:]*(:r[ow])?)?$/,
  'expected "HOST", "HOST:/INSIDE" or "HOST:/INSIDE:ro"',
);

export const optionsSchema = commonOptionsSchema.extend({
  // The probe insists on it. Sandboxes can be listed and removed without one.
  image: textSchema
    .default("")
    .describe(
      "Required. A SIF file, a folder, or a source: `docker://`, `oras://`, `library://`, `docker-archive:` " +
        "and the like.",
    ),
  binds: z.array(bindSchema).default([]).describe("Host paths to mount: `HOST`, `HOST:/INSIDE` or `HOST:/INSIDE:ro`."),
  nv: z.boolean().default(false).describe("Give the sandbox the machine's NVIDIA GPUs."),
  userns: z
    .boolean()
    .optional()
    .describe("Run in a user namespace. Unless this is set, it does, except for a root that has every capability."),
  program: pathSchema.optional().describe("The program to run. By default, `apptainer`, or else `singularity`."),
  cacheDir: pathSchema
    .optional()
    .describe("The host folder that holds built images. By default, `~/.cache/guesthouse/images`."),
  ...folderOptions,
  ...launcherOptions,
});

export type SingularityOptions = z.input<typeof optionsSchema> & { image: string };
export type Options = z.output<typeof optionsSchema>;
