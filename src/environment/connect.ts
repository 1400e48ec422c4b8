import type { Sandbox } from "./backend.ts";
import type { Driver } from "./driver.ts";
import { GuesthouseError } from "./errors.ts";
import type { Owner } from "./lifecycle.ts";
import { OneShotDriver } from "./one-shot/driver.ts";
import { NoPythonError } from "./resident/boot.ts";
import { ResidentDriver } from "./resident/driver.ts";

/** Connects the driver that the options ask for. `auto` takes the resident when it can. */
export async function connectDriver(owner: Owner, sandbox: Sandbox, signal: AbortSignal): Promise<Driver> {
  const { backend, options } = owner;
  if (options.driver === "resident" && backend.channel === "none") {
    throw new GuesthouseError(
      "unsupported",
      `The ${backend.name} backend has no two-way channel for the resident driver. Set driver to "auto".`,
    );
  }
  if (options.driver === "one-shot" || backend.channel === "none") return OneShotDriver.connect(owner, sandbox, signal);
  try {
    return await ResidentDriver.connect(owner, sandbox, signal);
  } catch (error) {
    if (options.driver === "resident" || !(error instanceof NoPythonError)) throw error;
    return OneShotDriver.connect(owner, sandbox, signal);
  }
}
