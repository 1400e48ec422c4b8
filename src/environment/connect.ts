import type { Sandbox } from "./backend.ts";
import type { Driver } from "./driver.ts";
import { GuesthouseError } from "./errors.ts";
import type { Owner } from "./lifecycle.ts";
import { ResidentDriver } from "./resident/driver.ts";

/** Connects the driver that the options ask for. */
export async function connectDriver(owner: Owner, sandbox: Sandbox, signal: AbortSignal): Promise<Driver> {
  if (owner.options.driver === "one-shot" || owner.backend.channel === "none") {
    throw new GuesthouseError("unsupported", 'Only the resident driver exists. Set driver to "auto".');
  }
  return ResidentDriver.connect(owner, sandbox, signal);
}
