import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { hasCode } from "../../src/environment/errors.ts";
import type { Session } from "../../src/environment/lifecycle.ts";
import { MAX_STAGED_INPUT_BYTES } from "../../src/environment/one-shot/job-script.ts";
import { MiB } from "../../src/environment/units.ts";
import type { Bytes } from "./archive.ts";

/** Up to this much goes through the channel, where it fits in one write. */
export const BULK_BYTES = MiB;

/** A file in the sandbox through which an archive passes, where the backend's own file calls are the faster way. */
export class Parcel implements AsyncDisposable {
  readonly path = `/tmp/guesthouse-sync-${randomBytes(8).toString("hex")}`;
  readonly #session: Session;

  constructor(session: Session) {
    this.#session = session;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const { driver } = this.#session;
    if (driver.closed) return;
    await driver.files.remove(this.path, false).catch((error: unknown) => {
      if (!hasCode(error, "ENOENT")) throw error;
    });
  }
}

export type Delivery = { input: Bytes | Buffer[]; parcel?: undefined } | { input?: undefined; parcel: string };

/**
 * Gets an archive to `use`. A backend with file calls of its own makes each write a request, so there a small archive
 * is held back to go in one write, and a large one goes as a file. Elsewhere it streams as it is made.
 */
export async function deliver<Result>(
  session: Session,
  archive: Bytes,
  use: (delivery: Delivery) => Promise<Result>,
): Promise<Result> {
  const { bulk } = session.sandbox;
  const rest = archive[Symbol.asyncIterator]();
  try {
    const head: Buffer[] = [];
    for (let size = 0; size < heldBytes(session); size += head.at(-1)?.length ?? 0) {
      const next = await rest.next();
      if (next.done) return await use({ input: head });
      head.push(next.value);
    }
    if (!bulk) return await use({ input: resume(head, rest) });
    await using parcel = new Parcel(session);
    await bulk.upload(parcel.path, Readable.from(resume(head, rest), { objectMode: false }));
    return await use({ parcel: parcel.path });
  } finally {
    await rest.return?.();
  }
}

/** The one-shot driver sends input that is in memory with its command. A stream costs it more backend calls. */
function heldBytes({ sandbox, driver }: Session): number {
  if (sandbox.bulk) return BULK_BYTES;
  return driver.kind === "one-shot" ? MAX_STAGED_INPUT_BYTES : 1;
}

async function* resume(head: readonly Buffer[], rest: AsyncIterator<Buffer>): Bytes {
  yield* head;
  yield* { [Symbol.asyncIterator]: () => rest };
}
