import { z } from "zod";
import { pathSchema, textSchema } from "../environment/options.ts";
import { GiB, MiB, sizeSchema } from "../environment/units.ts";

/** The options that are plain data, so that a config file can hold them too. */
export const storeOptionsSchema = z.strictObject({
  folder: pathSchema.optional().describe("Where the records lie. By default, ~/.local/state/guesthouse/records."),
  keepDays: z.number().positive().default(30).describe("Records older than this many days are deleted."),
  maxSize: sizeSchema
    .refine((bytes) => bytes >= MiB, 'expected at least 1 MB; a bare number counts bytes, so write "512MB"')
    .default(GiB)
    .describe("Past this size, the oldest records are deleted."),
});

export const recordsOptionsSchema = storeOptionsSchema.extend({
  session: textSchema.min(1).max(200).optional().describe("A label on every event, to find them by."),
  secrets: z.record(z.string(), z.string()).default({}).describe("More values to mask, by name."),
});

export type StoreOptions = z.input<typeof storeOptionsSchema>;
export type Retention = Omit<z.output<typeof storeOptionsSchema>, "folder">;
export type RecordsOptions = z.input<typeof recordsOptionsSchema>;
