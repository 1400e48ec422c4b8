import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import type { StandIn } from "./stand-in.ts";

/** For a backend that uses its vendor's file calls. */
export function testBulk(standIn: StandIn) {
  test("bulk transfers carry every byte, also past a rate limit", async () => {
    await using env = standIn.environment();
    const { bulk } = (await env.session()).sandbox;
    const bytes = randomBytes(300_000);
    standIn.traffic.inject("upload", { status: 429 });
    await bulk.upload("/tmp/parcel", Readable.from([bytes]));
    expect((await buffer(await bulk.download("/tmp/parcel"))).equals(bytes)).toBe(true);
  });
}
