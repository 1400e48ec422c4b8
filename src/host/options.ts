import { z } from "zod";
import type { BaseEnvironment } from "../environment/base.ts";
import { pathSchema } from "../environment/options.ts";
import { capabilitiesSchema } from "./capability.ts";
import { limitsSchema } from "./limits.ts";
import type { Authorizer, Observer, Responder } from "./oversight.ts";
import { profileSchema } from "./profile.ts";
import { workspaceSchema } from "./workspace/options.ts";

/** The options that are plain data, so that a config file can hold them too. */
export const guestOptionsSchema = z.strictObject({
  workspace: workspaceSchema.optional().describe("The folder that each Guest gets as its current folder."),
  limits: limitsSchema.prefault({}),
  profile: profileSchema.default("auto").describe("How a Guest is confined."),
  promote: z.boolean().default(false).describe("Let a Run that a WebAssembly Guest cannot serve go to a native one."),
  subprocess: z.boolean().default(false).describe("Let a native Guest start programs, which are confined as it is."),
  preload: z
    .array(z.string().regex(/^[A-Za-z_]\w*(\.\w+)*$/, "expected the name of a Python module"))
    .default([])
    .describe("Modules to import once, ahead of all Runs, such as numpy."),
  readable: z
    .array(pathSchema.startsWith("/", "expected an absolute path in the sandbox"))
    .default([])
    .describe("More files and folders in the sandbox that a native Guest may read."),
});

function callback<Callback>() {
  return z.custom<Callback>((value) => typeof value === "function", "expected a function").optional();
}

export const hostOptionsSchema = guestOptionsSchema.extend({
  environment: z.custom<BaseEnvironment>(
    (value) => "session" in Object(value),
    "expected an environment, such as `await createEnvironment(...)` gives",
  ),
  capabilities: capabilitiesSchema.default([]),
  authorize: callback<Authorizer>(),
  observe: callback<Observer>(),
  respond: callback<Responder>(),
});

export type HostSettings = z.output<typeof hostOptionsSchema>;
export type HostOptionsInput = z.input<typeof hostOptionsSchema>;
