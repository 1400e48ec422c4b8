import { GuesthouseError } from "../../environment/errors.ts";
import type { HostSettings } from "../options.ts";
import type { GuestRuntime, Offer } from "../runtime.ts";

export class WasmRuntime implements GuestRuntime {
  // biome-ignore lint/complexity/noUselessConstructor: every runtime is made from the Host's settings
  constructor(_settings: HostSettings) {
    // It has nothing to keep.
  }

  prepare(): Promise<Offer> {
    return Promise.reject(new GuesthouseError("unsupported", "This release has no WebAssembly Guest."));
  }

  close(): Promise<void> {
    return Promise.resolve();
  }
}
