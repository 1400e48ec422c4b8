import { z } from "zod";
import { GiB, sizeSchema } from "../../src/environment/units.ts";
import { cloudOptionsSchema } from "../cloud/options.ts";

const gigabytesSchema = sizeSchema.refine((bytes) => bytes >= GiB, 'expected at least "1GB", as Daytona has no less');

export const daytonaOptionsSchema = cloudOptionsSchema.extend({
  // It goes into the FROM line of a Dockerfile.
  image: z
    .string()
    .regex(/^\w[\w.:/@-]*$/, "expected the name of an image, such as python:3.13-slim")
    .default("python:3.13-slim")
    .describe("The image to start, from a registry that Daytona can reach."),
  cpu: z.number().min(1, "expected at least 1, as Daytona has no less").optional().describe("The most cores to use."),
  memory: gigabytesSchema.optional().describe('The most memory that the sandbox may use, such as "2GB".'),
  disk: gigabytesSchema.optional().describe('The most disk that the sandbox may use, such as "10GB".'),
  gpu: z.int().positive().optional().describe("How many GPUs the sandbox gets."),
  target: z.string().min(1).optional().describe("The region, such as us or eu. By default, DAYTONA_TARGET."),
});

export type DaytonaOptions = z.input<typeof daytonaOptionsSchema>;
export type ParsedOptions = z.output<typeof daytonaOptionsSchema>;

export const CREDENTIALS_FIX =
  "Set DAYTONA_API_KEY, or DAYTONA_JWT_TOKEN and DAYTONA_ORGANIZATION_ID, in the environment or in ./.env.";

/** Daytona counts whole cores and whole GiB. The options are ceilings, so they are rounded down. */
export function resourcesOf({ cpu, memory, disk, gpu }: ParsedOptions) {
  const whole = (amount: number | undefined, unit: number) => amount && Math.floor(amount / unit);
  return { cpu: whole(cpu, 1), memory: whole(memory, GiB), disk: whole(disk, GiB), gpu };
}
