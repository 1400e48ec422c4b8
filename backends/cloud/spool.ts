import { createWriteStream, openAsBlob } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";

/** Keeps a stream in a private file while `use` runs, since an upload that meets a rate limit must be sent again. */
export async function spool(data: Readable, use: (blob: Blob) => Promise<unknown>): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), "guesthouse-upload-"));
  try {
    const path = join(folder, "data");
    await pipeline(data, createWriteStream(path));
    await use(await openAsBlob(path));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
