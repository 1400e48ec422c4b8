import { z } from "zod";
import { HeadAndTail } from "../environment/head-and-tail.ts";
import { KiB } from "../environment/units.ts";
import { isTooDeep, MAX_DEPTH } from "./json.ts";
import type { Limits } from "./limits.ts";
import { type Plan, parametersOf } from "./plan.ts";
import type { RunRequest } from "./request.ts";
import { RunStopped } from "./response.ts";

// Lines of JSON between the Host and a Guest. python/guest/program.py and calls.py are the other half.
// The Guest reads a job. It sends `rejected`, or else an empty line, any number of calls, and a last line.

/** Room for a traceback, and for what surrounds a value. */
const ENVELOPE_BYTES = 512 * KiB;
const NEWLINE = 10;

const report = {
  message: z.string().max(16 * KiB),
  traceback: z
    .string()
    .max(128 * KiB)
    .optional(),
  /** The call whose failure the program did not catch. */
  call: z.int().optional(),
};

const messageSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("rejected"), ...report }),
  z.object({
    type: z.literal("call"),
    id: z.int(),
    name: z.string().transform((name) => name.slice(0, 256)),
    arguments: z.unknown().optional(),
    unsentBytes: z.int().positive().optional(),
  }),
  z.object({ type: z.literal("completed"), result: z.unknown() }),
  z.object({
    type: z.literal("failed"),
    code: z.enum(["exception", "out_of_memory", "result_not_json", "result_too_large"]),
    ...report,
  }),
]);

export type GuestMessage = z.output<typeof messageSchema>;
export type CallMessage = Extract<GuestMessage, { type: "call" }>;
export type LastMessage = Exclude<GuestMessage, CallMessage>;

export function encodeJob({ code, inputs = {} }: RunRequest, plan: Plan): string {
  return JSON.stringify({
    code,
    inputs,
    capabilities: parametersOf(plan),
    maxArgumentBytes: wireLimit(plan.limits.maxRequestBytes),
    maxResultBytes: wireLimit(plan.limits.maxResponseBytes),
  });
}

/** A Guest writes only ASCII, which takes up to three times the room of UTF-8. The Host applies the exact limit. */
function wireLimit(bytes: number): number {
  return 3 * bytes;
}

/** Reads what a Guest sends, and believes none of it. */
export class MessageReader {
  /** Whether the program has begun. The Guest says so before the program can say otherwise. */
  started = false;
  last: LastMessage | undefined;
  readonly #maxLineBytes: number;
  #line: HeadAndTail;

  constructor({ maxRequestBytes, maxResponseBytes }: Limits) {
    this.#maxLineBytes = wireLimit(Math.max(maxRequestBytes, maxResponseBytes)) + ENVELOPE_BYTES;
    this.#line = new HeadAndTail(this.#maxLineBytes);
  }

  /** Yields the calls in `chunk`, each with its size. A thread may still be calling after the last line, and that is ignored. */
  *push(chunk: Buffer): Generator<[CallMessage, number]> {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end !== -1 && !this.last; end = chunk.indexOf(NEWLINE, start)) {
      this.#hold(chunk.subarray(start, end));
      start = end + 1;
      const bytes = this.#line.total;
      const message = this.#takeLine();
      if (message?.type === "call") yield [message, bytes];
      else this.last = message;
    }
    if (!this.last && start < chunk.length) this.#hold(chunk.subarray(start));
  }

  #hold(piece: Buffer): void {
    this.#line.add(piece);
    if (this.#line.total > this.#maxLineBytes) throw broken("a message that is larger than the limits allow");
  }

  #takeLine(): GuestMessage | undefined {
    const line = this.#line.bytes();
    this.#line = new HeadAndTail(this.#maxLineBytes);
    if (!this.started && line.length === 0) {
      this.started = true;
      return undefined;
    }
    const message = parse(line);
    if (this.started === (message.type === "rejected")) throw broken(`"${message.type}" out of turn`);
    return message;
  }
}

function parse(line: Buffer): GuestMessage {
  let message: GuestMessage;
  try {
    message = messageSchema.parse(JSON.parse(line.toString()));
  } catch {
    throw broken("a message that the Host cannot read");
  }
  if (!isTooDeep(message, MAX_DEPTH + 1)) return message;
  const what = message.type === "call" ? "A call's arguments are" : "The result is";
  throw new RunStopped("guest_error", "guest", "too_deep", `${what} nested more than ${MAX_DEPTH} deep.`);
}

function broken(what: string): RunStopped {
  const message = `The Guest sent ${what}, and was ended. A program must leave descriptors alone that it did not open.`;
  return new RunStopped("guest_error", "guest", "protocol_error", message);
}
