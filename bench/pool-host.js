// Holds 10 and then 100 live environments in a process of its own, and prints what that takes.
import { readdirSync } from "node:fs";
import { EnvironmentPool } from "guesthouse";

const pool = new EnvironmentPool(JSON.parse(process.argv[2]), { size: 100, lease: "reused" });

async function growTo(count) {
  while (pool.stats.leased < count) {
    const leases = await Promise.all([pool.acquire(), pool.acquire()]);
    await Promise.all(leases.map(({ environment }) => environment.execute("echo hi")));
  }
  globalThis.gc();
  return { bytes: process.memoryUsage.rss(), files: readdirSync("/proc/self/fd").length };
}

try {
  console.log(JSON.stringify([await growTo(10), await growTo(100)]));
} finally {
  await pool.close();
}
