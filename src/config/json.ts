import { GuesthouseError, messageOf } from "../environment/errors.ts";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Parses JSON that a user wrote, and loses none of it. `hint` follows the message if it is not JSON. */
export function parseJson(text: string, subject: string, hint = ""): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new GuesthouseError("invalid_argument", `${subject} is not JSON: ${messageOf(error)}.${hint}`);
  }
  refuseLostDigits(text, subject);
  return value;
}

/** Python's integers have no limit, but on the way there `JSON.parse` would round a long one, such as an id. */
function refuseLostDigits(text: string, subject: string): void {
  for (const { 0: token, index } of text.matchAll(STRING_OR_NUMBER)) {
    if (!/^-?\d+$/.test(token) || Number.isSafeInteger(Number(token))) continue;
    const place = text.includes("\n") ? `${subject}, line ${text.slice(0, index).split("\n").length}` : subject;
    throw new GuesthouseError(
      "invalid_argument",
      `${place}: the integer ${token.slice(0, 40)} is too long to be passed exactly. Put it in quotes.`,
    );
  }
}
