import { beforeEach, expect, test } from "vitest";
import { until } from "../../src/conformance/case.ts";
import { EnvironmentPool, LocalEnvironment, registerBackend } from "../../src/index.ts";
import { describeWith, lab } from "../support/lab.ts";

let census = { opened: 0, alive: 0, most: 0, failing: false };

/** The local backend, with a count of its sandboxes. */
class Counted extends LocalEnvironment {
  static backend = { ...LocalEnvironment.backend, name: "counted" };

  constructor({ backend: _, ...options }, hooks) {
    super({ autoSourceBashrc: false, ...options }, hooks);
  }

  async open() {
    const mine = census;
    mine.opened++;
    if (mine.failing) throw new Error("no room");
    mine.most = Math.max(mine.most, ++mine.alive);
    return { ...(await super.open()), destroy: async () => void mine.alive-- };
  }
}
registerBackend(Counted);
const counted = { backend: "counted" };

beforeEach(() => {
  census = { opened: 0, alive: 0, most: 0, failing: false };
});

test("a reused lease starts from the first shell state, and the size is never passed", async () => {
  const pool = new EnvironmentPool(counted, { size: 2, lease: "reused" });
  const work = async (env) => (await env.execute('echo "${SEEN-new}"; export SEEN=1')).stdout;
  expect(await Promise.all(Array.from({ length: 10 }, () => pool.use(work)))).toEqual(Array(10).fill("new\n"));
  await pool.close();
  expect(census).toMatchObject({ opened: 2, most: 2, alive: 0 });
});

test("a fresh lease is never used twice, and a spare is kept ready", async () => {
  await using pool = new EnvironmentPool(counted, { size: 2, spares: 1, lease: "fresh" });
  await until("a spare is ready", () => pool.stats.idle === 1);
  const ids = await Promise.all([1, 2, 3].map(() => pool.use(async ({ id }) => id)));
  await until("a spare is ready again", () => pool.stats.idle === 1);
  expect([new Set(ids).size, census.most]).toEqual([3, 2]);
});

test("the queue is bounded and in order, and a wait can be cancelled", async () => {
  await using pool = new EnvironmentPool(counted, { size: 1, lease: "reused", maxQueued: 3 });
  const held = await pool.acquire();
  const order = [];
  const controller = new AbortController();
  const waits = ["a", "b", "c"].map((name) =>
    pool.use(async () => order.push(name), name === "b" ? controller : {}).catch((error) => order.push(error.code)),
  );
  await expect(pool.acquire()).rejects.toMatchObject({ code: "limit_exceeded", retryable: true });
  controller.abort();
  await waits[1];
  await held.release();
  await Promise.all(waits);
  expect(order).toEqual(["cancelled", "a", "c"]);
});

test("a member that broke or was discarded is replaced", async () => {
  await using pool = new EnvironmentPool(counted, { size: 1, lease: "reused" });
  await expect(pool.use((env) => env.execute("kill -KILL $(ps -o ppid= -p $PPID); sleep 300"))).rejects.toThrow(/link/);
  await (await pool.acquire()).release({ discard: true });
  expect((await pool.use((env) => env.execute("echo ok"))).stdout).toBe("ok\n");
  expect(census).toMatchObject({ opened: 3, most: 1 });
});

test("a member whose link broke is replaced even if its holder reconnected", async () => {
  await using pool = new EnvironmentPool(counted, { size: 1, lease: "reused" });
  const first = await pool.use(async (env) => {
    await (await env.session()).driver.close();
    await env.execute("true");
    return env.id;
  });
  expect(await pool.use(async ({ id }) => id)).not.toBe(first);
});

test("a start that fails reaches the caller, is not repeated unasked, and does not spoil the pool", async () => {
  census.failing = true;
  const warnings = [];
  await using pool = new EnvironmentPool(
    counted,
    { size: 2, spares: 1, lease: "reused" },
    { onWarning: (w) => warnings.push(w) },
  );
  await until("the spare has failed", () => warnings.length === 1);
  await expect(pool.acquire()).rejects.toThrow(/no room/);
  expect(census.opened).toBe(2);
  census.failing = false;
  await pool.acquire();
  await until("spares are made again", () => pool.stats.idle === 1);
});

test("close refuses those who wait, and leaves nothing, also while sandboxes start", async () => {
  const pool = new EnvironmentPool(counted, { size: 3, spares: 3, lease: "fresh" });
  const waiting = pool.acquire().catch((error) => error.code);
  await pool.close();
  expect([await waiting, census.alive]).toEqual(["closed", 0]);
  await expect(pool.acquire()).rejects.toMatchObject({ code: "closed" });
});

test("the kind of lease must be chosen, and a persistent task cannot be pooled", () => {
  expect(() => new EnvironmentPool(counted, { size: 1 })).toThrow(/lease.*"fresh"/);
  expect(() => new EnvironmentPool({ ...counted, persistent: true }, { size: 1, lease: "fresh" })).toThrow(
    /persistent/,
  );
});

describeWith("docker", "on Docker", () => {
  test.each([
    ["fresh", ""],
    ["reused", "left\n"],
  ])("a %s lease finds %j", async (lease, stdout) => {
    await using pool = new EnvironmentPool({ backend: "docker", image: lab.pythonImage }, { size: 1, lease });
    await pool.use((env) => env.execute("touch left"));
    expect((await pool.use((env) => env.execute("ls"))).stdout).toBe(stdout);
  });
});
