import { z } from "zod";
import { millisecondsSchema, sizeSchema } from "../../src/environment/units.ts";
import { cloudOptionsSchema } from "../cloud/options.ts";

export const managedModalOptionsSchema = cloudOptionsSchema.extend({
  image: z.string().min(1).default("python:3.13-slim").describe("The image, from a public registry."),
  disk: sizeSchema.optional().describe("The size of the sandbox's disk."),
  maxLifetimeMs: millisecondsSchema
    .min(1000)
    .default(3_600_000)
    .describe("When the gateway ends the sandbox, in use or not. It has no call that extends this."),
});

export type ManagedModalOptions = z.input<typeof managedModalOptionsSchema>;
export type ParsedOptions = z.output<typeof managedModalOptionsSchema>;
