import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { compileFunction } from "node:vm";
import type { ModalClient } from "modal";

/** A request to the control plane, as the SDK types it. */
export type Request<Name extends keyof ModalClient["cpClient"]> = Required<
  Parameters<ModalClient["cpClient"][Name]>[0]
>;

/** The SDK exports no types for the command router. These are the fields that the stand-in reads. */
export interface RouterRequest {
  taskId: string;
  execId: string;
  commandArgs: string[];
  timeoutSecs?: number;
  workdir?: string;
  fileDescriptor: number;
  offset: number;
}

const NAMES = "ModalClientDefinition, TaskCommandRouterDefinition, RPCStatus, RPCRetryPolicy";

/** The SDK ships no .proto and exports no service, so its own definitions are taken from a second copy of its bundle. */
export function loadContract() {
  const filename = createRequire(import.meta.url).resolve("modal");
  const source = `${readFileSync(filename, "utf8")}\nreturn { ${NAMES} };`;
  return compileFunction(source, ["require", "module"], { filename })(createRequire(filename), {});
}
