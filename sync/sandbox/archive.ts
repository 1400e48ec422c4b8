import { once } from "node:events";
import { PassThrough, pipeline, Readable } from "node:stream";
import { promisify } from "node:util";
import { createGunzip, deflateRawSync, gzip } from "node:zlib";
import { extract, type Header, pack } from "tar-stream";
import { deferred } from "../../src/environment/abort.ts";
import { GuesthouseError } from "../../src/environment/errors.ts";
import { formatSize, KiB } from "../../src/environment/units.ts";
import type { Content } from "../side.ts";

const BATCH_BYTES = 256 * KiB;
const SAMPLE_BYTES = 8 * KiB;

export type Bytes = AsyncIterable<Buffer>;

/**
 * Packs files under their numbers, and then one named `steps`, made from the numbers that came. Real names travel
 * there, so no tar has to cope with them, and an archive that was cut short does nothing.
 */
export async function* packArchive(contents: AsyncIterable<Content>, steps: (packed: Set<number>) => Buffer): Bytes {
  const archive = pack();
  const fill = async () => {
    const packed = new Set<number>();
    for await (const { index, size, mode, mtime, chunks } of contents) {
      const past = new Date(Math.max(0, Math.min(mtime.getTime(), Date.now())));
      await addEntry(archive, { name: String(index), size, mode: mode | 0o600, mtime: past }, chunks);
      packed.add(index);
    }
    const last = steps(packed);
    await addEntry(archive, { name: "steps", size: last.length, mode: 0o600 }, [last]);
    archive.finalize();
  };
  const filling = fill().catch((error: Error) => archive.destroy(error));
  try {
    yield* inBatches(archive as Bytes);
  } finally {
    archive.destroy();
    await filling;
  }
}

async function addEntry(
  archive: ReturnType<typeof pack>,
  header: Pick<Header, "name" | "size" | "mode"> & Partial<Header>,
  chunks: Content["chunks"],
): Promise<void> {
  const ended = deferred<Error | null | undefined>();
  const entry = archive.entry(header, ended.resolve).on("error", ended.resolve);
  let left = header.size;
  for await (const chunk of chunks) {
    left -= chunk.length;
    if (entry.write(chunk) || left === 0) continue;
    if (!entry.destroyed) await once(entry as never, "drain");
    else break;
  }
  entry.end(undefined);
  const error = await ended.promise;
  if (error) throw error;
}

async function* inBatches(pieces: Bytes): Bytes {
  let batch: Buffer[] = [];
  let size = 0;
  for await (const piece of pieces) {
    batch.push(piece);
    size += piece.length;
    if (size < BATCH_BYTES) continue;
    yield batch.length === 1 ? piece : Buffer.concat(batch);
    [batch, size] = [[], 0];
  }
  if (size > 0) yield Buffer.concat(batch);
}

/** One gzip member for each batch, made while the next is read. Time is spent only on those whose sample shrinks. */
export async function* compress(batches: Bytes): Bytes {
  let previous: Promise<Buffer> | undefined;
  for await (const batch of batches) {
    const sample = batch.subarray(batch.length >> 1).subarray(0, SAMPLE_BYTES);
    const level = deflateRawSync(sample, { level: 1 }).length < 0.8 * sample.length ? 1 : 0;
    const member = promisify(gzip)(batch, { level, chunkSize: batch.length + KiB });
    if (previous) yield await previous;
    previous = member;
  }
  if (previous) yield await previous;
}

/** Turns a call that hands over its output piece by piece into a stream, which cancels the call if it is left early. */
export async function* streamOf(
  call: (write: (chunk: Buffer) => Promise<void>, signal: AbortSignal) => Promise<unknown>,
): Bytes {
  const stream = new PassThrough();
  const stop = new AbortController();
  const write = (chunk: Buffer) => new Promise<void>((resolve) => stream.write(chunk, () => resolve()));
  const running = call(write, stop.signal).then(
    () => stream.end(),
    (error: Error) => stream.destroy(error),
  );
  try {
    yield* stream;
  } finally {
    stop.abort();
    await running;
  }
}

export interface ArchiveEntry {
  header: Header;
  chunks: Bytes;
}

/** Reads an archive from the sandbox. It writes nothing: the caller takes the entries that it asked for. */
export async function* unpackArchive(
  bytes: Bytes,
  compressed: boolean,
  maxBytes: number,
): AsyncGenerator<ArchiveEntry> {
  const entries = extract({ filenameEncoding: "latin1" } as object);
  const source = Readable.from(bytes, { objectMode: false });
  const stages = compressed ? [createGunzip({ chunkSize: BATCH_BYTES })] : [];
  const ended = deferred<unknown>();
  // Whatever fails reaches the reader below, since the pipeline destroys `entries` with it.
  pipeline([source, ...stages, (pieces: Bytes) => limit(pieces, maxBytes), entries] as never, ended.resolve);
  try {
    for await (const entry of entries) yield { header: entry.header, chunks: entry as Bytes };
  } finally {
    source.destroy();
  }
  const error = await ended.promise;
  if (error) throw error;
}

async function* limit(pieces: Bytes, maxBytes: number): Bytes {
  let size = 0;
  for await (const piece of pieces) {
    size += piece.length;
    if (size > maxBytes)
      throw new GuesthouseError("limit_exceeded", `The sandbox sent more than ${formatSize(maxBytes)}.`);
    yield piece;
  }
}
