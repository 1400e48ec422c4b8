import { readText, readTextFile } from "../config/text-file.ts";
import { GuesthouseError, messageOf } from "../environment/errors.ts";
import { MiB } from "../environment/units.ts";

const LIMITS = { maxBytes: 32 * MiB, code: "invalid_argument" } as const;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** The text of a file that an argument names, where `-` is stdin. */
export function readArgument(path: string): Promise<string> {
  return path === "-" ? readText(process.stdin, "stdin", LIMITS) : readTextFile(path, LIMITS);
}

/** The value of `--input`: JSON, or `@` and a file that holds it. */
export async function readJsonInput(argument: string): Promise<unknown> {
  const isFile = argument.startsWith("@");
  const text = isFile ? await readArgument(argument.slice(1)) : argument;
  const subject = isFile ? `--input ${argument}` : "--input";
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    const hint = isFile ? "" : ` Write it as '{"name": "value"}', or name a file with @FILE.`;
    throw new GuesthouseError("invalid_argument", `${subject} is not JSON: ${messageOf(error)}.${hint}`);
  }
  refuseLostDigits(text, subject);
  return value;
}

/** Python's integers have no limit, but on the way there `JSON.parse` would round a long one, such as an id. */
function refuseLostDigits(text: string, subject: string): void {
  for (const { 0: token, index } of text.matchAll(STRING_OR_NUMBER)) {
    if (!/^-?\d+$/.test(token) || Number.isSafeInteger(Number(token))) continue;
    const line = text.slice(0, index).split("\n").length;
    throw new GuesthouseError(
      "invalid_argument",
      `${subject}, line ${line}: the integer ${token.slice(0, 40)} is too long to be passed exactly. Put it in quotes.`,
    );
  }
}
