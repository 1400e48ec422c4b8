import { z } from "zod";
import { pathSchema } from "../../environment/options.ts";

export const workspaceSchema = z
  .strictObject({
    path: pathSchema.optional().describe("A folder on the host."),
    remote: pathSchema.optional().describe("In place of path: a folder that is already in the sandbox."),
    write: z.boolean().default(false).describe("Whether a Run's changes come back."),
    export: z
      .enum(["export_on_success", "export_on_response", "discard"])
      .default("export_on_success")
      .describe("Which Runs' changes come back: those that completed, also those that raised an error, or none."),
    include: z
      .array(pathSchema)
      .default([])
      .describe("Patterns of files to send that would be left out, such as .env."),
    exclude: z.array(pathSchema).default([]).describe("Patterns of files to leave out."),
    protect: z.array(pathSchema).default([]).describe("Patterns of files in path that a Run may read but not change."),
  })
  .refine(({ path, remote }) => (path === undefined) !== (remote === undefined), "expected either path or remote")
  .refine(({ remote, protect }) => remote === undefined || protect.length === 0, "protect needs path, not remote");

export type WorkspaceSettings = z.output<typeof workspaceSchema>;
