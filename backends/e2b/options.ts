import { z } from "zod";
import { cloudOptionsSchema } from "../cloud/options.ts";

export const e2bOptionsSchema = cloudOptionsSchema.extend({
  template: z
    .string()
    .min(1)
    .default("base")
    .describe("The E2B template, which fixes the image, CPU, memory and disk."),
});

export type E2BOptions = z.input<typeof e2bOptionsSchema>;
export type ParsedOptions = z.output<typeof e2bOptionsSchema>;

export const CREDENTIALS_FIX = "Set E2B_API_KEY to a key from E2B's dashboard.";
