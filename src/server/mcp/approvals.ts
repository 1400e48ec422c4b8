import type { RequestHandlerExtra } from "@modelcontextprotocol/sdk/shared/protocol.js";
import { ElicitResultSchema, type ServerNotification, type ServerRequest } from "@modelcontextprotocol/sdk/types.js";
import { type ApprovalRequest, type Approver, approvalSchema } from "../../policy/approval.ts";
import { describeRequest } from "../../policy/describe.ts";
import { NOBODY_TO_ASK } from "../../policy/policy.ts";
import { type ToolResult, withAdvice } from "../../tools/result.ts";

/** The longest that a timer can wait. The policy's own limit decides. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;

const CHOICES = { allow_once: "Yes, once", allow_session: "Yes, for this session", deny: "No" };

const HOW_TO_ALLOW =
  "This MCP client cannot ask its user (it has no elicitation). The user can allow this in guesthouse.yaml: " +
  'with a rule under "policy: allow:", or, unless an "ask" rule covers it, with ' +
  '"policy: default: allow" or a backend that isolates, such as docker. Then they run "guesthouse trust", and ' +
  "restart this server.";

export type Exchange = RequestHandlerExtra<ServerRequest, ServerNotification>;

/** Asks the client's user, on the stream of the call that needs the approval. */
export function elicitingApprover(exchange: Exchange): Approver {
  return async (request, signal) => {
    const { action, content } = await exchange.sendRequest(
      {
        method: "elicitation/create",
        params: { message: describeRequest(request), requestedSchema: formFor(request) },
      },
      ElicitResultSchema,
      { signal, timeout: NO_TIMEOUT_MS },
    );
    if (action !== "accept") return { decision: "deny" };
    const answer = approvalSchema.safeParse({ decision: content?.decision });
    if (answer.success) return answer.data;
    throw new Error("The client accepted the form with no decision in it.");
  };
}

/** Tells the model what its user can do about a denial that nobody was asked about. */
export function withHowToAllow(result: ToolResult): ToolResult {
  // A Run that was denied something is a result, with an error of its own.
  const error = result.ok ? result.data.error : result.error;
  if (!error || !JSON.stringify(error).includes(NOBODY_TO_ASK)) return result;
  return withAdvice(result, HOW_TO_ALLOW);
}

/** The decision is required and has no default, so that a client which accepts forms unseen allows nothing. */
function formFor({ canRemember }: ApprovalRequest) {
  const choices = Object.entries(CHOICES).filter(([decision]) => canRemember || decision !== "allow_session");
  const decision = {
    type: "string" as const,
    title: "Allow?",
    enum: choices.map(([value]) => value),
    enumNames: choices.map(([, name]) => name),
  };
  return { type: "object" as const, properties: { decision }, required: ["decision"] };
}
