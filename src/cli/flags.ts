import { DURATION_HINT, parseDuration } from "../config/duration.ts";
import { GuesthouseError } from "../environment/errors.ts";

/** The milliseconds that `--timeout` gives, if it was given. */
export function timeoutFlag(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const milliseconds = parseDuration(text);
  if (milliseconds === undefined)
    throw new GuesthouseError("invalid_argument", `--timeout: expected ${DURATION_HINT}.`);
  return milliseconds;
}
