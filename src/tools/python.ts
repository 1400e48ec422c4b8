import type { z } from "zod";
import type { Environment } from "../create.ts";
import { isWithin } from "../environment/paths.ts";
import { validate } from "../environment/validate.ts";
import { type Capability, capabilitiesSchema } from "../host/capability.ts";
import type { Host } from "../host/host.ts";
import type { guestOptionsSchema } from "../host/options.ts";
import type { RunRequest } from "../host/request.ts";
import type { RunResponse } from "../host/response.ts";
import type { RunOptions } from "../host/run.ts";

type Guest = z.output<typeof guestOptionsSchema>;

interface Opened {
  host: Host;
  /** A folder that the Guest sees, and that the model may not read without the policy's leave. */
  guarded?: string;
}

/** One Host, and how many Runs are using it. */
interface Generation {
  opened: Promise<Opened>;
  runs: number;
}

/** Runs a session's Python programs. A Plan is frozen, so new capabilities take a new Host. */
export class Python {
  readonly #environment: Environment;
  readonly #guest: Guest;
  #capabilities: readonly Capability[] = [];
  #current: Generation | undefined;
  readonly #generations = new Set<Generation>();

  constructor(environment: Environment, guest: Guest) {
    this.#environment = environment;
    this.#guest = guest;
  }

  /** Runs that are under way keep the capabilities that they started with. */
  setCapabilities(capabilities: readonly Capability[]): void {
    this.#capabilities = validate(capabilitiesSchema, capabilities, "capabilities");
    this.#current = undefined;
  }

  async run(request: RunRequest, options: RunOptions): Promise<RunResponse> {
    if (this.#guest.profile === "trusted") await this.#admitUnconfined(request.code);
    const folder = await this.#environment.firstFolder();
    this.#current ??= { opened: this.#open(folder), runs: 0 };
    const generation = this.#current;
    this.#generations.add(generation);
    generation.runs++;
    try {
      const { host, guarded } = await generation.opened;
      if (guarded) await this.#environment.files.stat(guarded);
      return await host.run(request, options);
    } finally {
      generation.runs--;
      await this.#retire((one) => one !== this.#current && one.runs === 0);
    }
  }

  close(): Promise<void> {
    return this.#retire(() => true);
  }

  /** Such a program can do all that a command can, and no command rule can tell what it does. */
  #admitUnconfined(code: string): Promise<void> {
    const { policy } = this.#environment;
    return policy.require({
      action: { kind: "run", code },
      parts: [{ subject: "command", text: code, unresolved: true, match: () => "no" }],
      actor: policy.actor,
    });
  }

  async #open(folder: string): Promise<Opened> {
    const [environment, guest, capabilities] = [this.#environment, this.#guest, this.#capabilities];
    const [{ Host }, { driver }] = await Promise.all([import("../host/host.ts"), environment.session()]);
    if (guest.workspace) return { host: new Host({ ...guest, environment, capabilities }) };
    // A writable workspace is copied for each Run, which is too much for a whole disk or a real user's home.
    const isTooWide = folder === "/" || (!environment.backend.isolates && isWithin(driver.target.home, folder));
    const workspace = { remote: folder, write: !isTooWide };
    return {
      host: new Host({ ...guest, environment, capabilities, workspace }),
      ...(isTooWide && { guarded: folder }),
    };
  }

  async #retire(isDone: (generation: Generation) => boolean): Promise<void> {
    for (const generation of [...this.#generations].filter(isDone)) {
      this.#generations.delete(generation);
      // If it could not be opened, its Runs have been told why.
      const [opened] = await Promise.allSettled([generation.opened]);
      if (opened.status === "fulfilled") await opened.value.host.close();
    }
  }
}
