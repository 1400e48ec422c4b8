import { resolve } from "node:path";
import { FILE_NAME, findConfigFile, readConfigText } from "../config/file.ts";
import { trust } from "../config/trust.ts";
import { GuesthouseError } from "../environment/errors.ts";
import type { Invocation } from "./invocation.ts";

export async function trustConfig({ options, terminal }: Invocation): Promise<number> {
  const path = options.config === undefined ? findConfigFile(process.cwd()) : resolve(options.config);
  if (!path) throw new GuesthouseError("invalid_config", `There is no ${FILE_NAME} in this folder or above it.`);
  await trust({ path, text: await readConfigText(path) });
  await terminal.write("stdout", `Trusted ${path} until it changes.\n`);
  return 0;
}
