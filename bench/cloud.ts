import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { BaseEnvironment } from "../src/environment/base.ts";
import { FileSyncManager } from "../sync/manager.ts";
import type { StandIn } from "../test/cloud/support/stand-in.ts";
import { type Row, type Scenario, time } from "./harness.ts";

const COMMANDS = 20;
const FILES = 580;
const FILE_BYTES = 8192;
const DELAY_MS = 50;

/** Counts the requests that a backend makes of its vendor's stand-in. The targets are for the resident. */
export function cloudScenario(name: string, makeStandIn: () => StandIn): Scenario {
  return {
    name: `${name}: requests`,
    needs: ["programs"],
    async *run() {
      const standIn = makeStandIn();
      await standIn.listen();
      try {
        await using env = standIn.environment();
        const hasResident = (await env.session()).driver.kind === "resident";
        for (const row of [await warmCommand(env, standIn), ...(await push(env, standIn))]) {
          yield { ...row, name: `${name}: ${row.name}`, target: hasResident ? row.target : undefined };
        }
      } finally {
        await standIn.close();
      }
    },
  };
}

async function warmCommand(env: BaseEnvironment, { traffic }: StandIn): Promise<Row> {
  await env.execute("true");
  traffic.reset();
  for (let round = 0; round < COMMANDS; round++) assert.equal((await env.execute("echo hi")).stdout, "hi\n");
  return {
    name: "requests for a warm command",
    unit: "count",
    ours: traffic.count() / COMMANDS,
    target: { atMost: 1 },
  };
}

async function push(env: BaseEnvironment, { traffic }: StandIn): Promise<Row[]> {
  const host = await mkdtemp(join(tmpdir(), "guesthouse-bench-"));
  try {
    for (let file = 0; file < FILES; file++) {
      const folder = join(host, `folder-${file % 40}`);
      await mkdir(folder, { recursive: true });
      await writeFile(join(folder, `${file}.txt`), randomBytes(FILE_BYTES / 2).toString("hex"));
    }
    const sync = new FileSyncManager(env, [{ host }]);
    traffic.reset();
    traffic.delayMs = DELAY_MS;
    const elapsedMs = await time({ run: () => sync.push() });
    const requests = traffic.count();
    traffic.reset();
    assert.equal(Number((await env.execute("cat */*.txt | wc -c")).stdout), FILES * FILE_BYTES);
    return [
      { name: `requests to push ${FILES} files`, unit: "count", ours: requests, target: { atMost: 5 } },
      { name: `that push, at ${DELAY_MS} ms a request`, unit: "ms", ours: elapsedMs, target: { atMost: 2000 } },
    ];
  } finally {
    await rm(host, { recursive: true, force: true });
  }
}
