import type { Action } from "./action.ts";
import type { ApprovalRequest } from "./approval.ts";
import { visible } from "./visible.ts";

export const MAX_SHOWN_LENGTH = 20_000;

/** The question as plain text for a person. Nothing that the actor wrote can pass for our own words. */
export function describeRequest({ action, reasons }: ApprovalRequest): string {
  const [heading, body] = describeAction(action);
  // Each line of the actor's text has a bar in front, so that none can pass for one of ours.
  const quoted = body.slice(0, MAX_SHOWN_LENGTH).split("\n");
  const hidden = body.length - MAX_SHOWN_LENGTH;
  return [
    `guesthouse: approval needed to ${heading}`,
    ...quoted.map((line) => `  | ${line}`),
    ...(hidden > 0 ? [`  ${hidden} more characters are NOT SHOWN.`] : []),
    ...(quoted.length > 10 ? [`  That was ${quoted.length} lines.`] : []),
    ...(action.kind === "command" && action.hasInput ? ["  It is given input, which is NOT SHOWN."] : []),
    ...(action.kind === "command" && action.live
      ? ["  It can be sent any input later, with no further question."]
      : []),
    ...reasons.map((reason) => `  ${reason}`),
  ]
    .map(visible)
    .join("\n");
}

function describeAction(action: Action): [heading: string, body: string] {
  switch (action.kind) {
    case "command": {
      const setting = action.variables.length > 0 ? `, setting ${action.variables.join(", ")}` : "";
      return [`run, in ${action.cwd}${setting}:`, action.command];
    }
    case "run":
      return ["run this Python program, unconfined:", action.code];
    case "call":
      return [`call ${action.capability} with:`, JSON.stringify(action.arguments ?? null, null, 2)];
    case "export":
      return [`change ${action.folder}:`, action.changes.map((one) => visible(`${one.change} ${one.path}`)).join("\n")];
    default:
      return [`${action.kind}:`, visible(action.path)];
  }
}
