import { dirname, resolve } from "node:path";
import type { MappingInput } from "../../sync/mapping.ts";
import type { EnvironmentOptions } from "../create.ts";
import { emitWarning } from "../environment/errors.ts";
import { hostPath } from "../environment/paths.ts";
import type { CapabilitySources } from "../host/sources/options.ts";
import { Field } from "./field.ts";
import { type ConfigFile, findConfigFile, readConfigFile } from "./file.ts";
import { impliedMappings } from "./hermes.ts";
import type { GuestOptions } from "./host.ts";
import { SHARES_HOST_PATHS } from "./host-paths.ts";
import { type Choice, choose, type Layer, variableLayer } from "./layers.ts";
import { readPolicy } from "./policy.ts";
import { readRecords } from "./records.ts";
import { protectConfig, readMappings } from "./sync.ts";
import { readSettings, toOptions } from "./terminal.ts";
import { type Admit, hostProgramFields, requireTrust, type TrustRequest } from "./trust.ts";
import { reportUnknownKeys } from "./unknown-keys.ts";

export interface LoadConfigOptions {
  /** A `guesthouse.yaml` or a hermes-agent config. By default, the nearest `guesthouse.yaml` from `cwd` upwards. */
  path?: string;
  /** A backend, or one of the file's named environments. */
  env?: string;
  cwd?: string;
  /** Keeps a setting that the backend cannot enforce, for a caller that starts nothing. An environment still refuses it. */
  keepUnenforced?: boolean;
  /** Where `TERMINAL_*` and `${NAME}` are looked up. By default, `process.env`. */
  variables?: NodeJS.ProcessEnv;
  /** By default, a warning goes to `process.emitWarning`. */
  onWarning?(message: string): void;
  /** Asks the user whether to trust a found file that needs it. Without it, such a file must be trusted already. */
  confirmTrust?(request: TrustRequest): Promise<boolean>;
}

export interface Config {
  /** The file that was read, if there was one. */
  path: string | null;
  /** Options for `createEnvironment`. */
  environment: EnvironmentOptions;
  /** The names of the file's environments, each of which can be given as `env`. */
  environmentNames: string[];
  /** Reads the options for a Host. Like `capabilities`, it needs its variables and its trust only when it is called. */
  guest(): Promise<GuestOptions>;
  /** Reads what `openCapabilities` takes. */
  capabilities(): Promise<CapabilitySources>;
}

/** Reads the config file and the `TERMINAL_*` variables. With neither, the backend is `local`. */
export async function loadConfig(pathOrOptions: string | LoadConfigOptions = {}): Promise<Config> {
  const request = typeof pathOrOptions === "string" ? { path: pathOrOptions } : pathOrOptions;
  const { variables = process.env, onWarning: warn = emitWarning } = request;
  const cwd = resolve(request.cwd ?? ".");
  const named = request.path !== undefined;
  const path = request.path === undefined ? findConfigFile(cwd) : hostPath(request.path, cwd);
  const file = path === undefined ? undefined : await readConfigFile(path, { named, variables, warn });

  const section = (name: string): Layer => file?.sections.get(name)?.section() ?? new Map();
  const requested = request.env === undefined ? undefined : new Field({ folder: cwd }, ["--env"], request.env);
  const base = [variableLayer(file?.variables ?? variables, cwd), section("terminal")];
  const admit: Admit = async (fields, why) => {
    if (file && !named) await requireTrust(file, fields, request.confirmTrust, why);
  };
  const folder = file ? dirname(file.path) : cwd;
  const choice = await choose(base, { environments: section("environments"), requested, folder, admit });
  const backend = choice.name;

  reportUnknownKeys(choice, file?.isHermes ?? false, warn);
  const settings = readSettings(choice, { cwd, warn });
  const options = toOptions(choice, settings, request.keepUnenforced);
  const sync = file ? readMappings(file.sections.get("sync")).map((one) => protectConfig(one, file)) : [];
  await admit(hostProgramFields(backend, settings));
  const policy = await readPolicy(file?.sections.get("policy"), admit);
  const records = await readRecords(file?.sections.get("records"), admit);

  const sections = {
    ...(sync.length > 0 && { sync }),
    ...(policy && { policy }),
    ...(records !== undefined && { records }),
  };
  const environment = { backend, ...options, ...sections };
  const implied = file?.isHermes ? impliedByHermes(file, choice, options, sync) : {};
  const [guest, capabilities] = ["guest", "capabilities"].map((name) => file?.sections.get(name));
  return {
    path: path ?? null,
    environment: { ...environment, ...implied } as EnvironmentOptions,
    environmentNames: [...section("environments").keys()],
    guest: async () => (guest ? (await import("./host.ts")).readGuest(guest, admit) : {}),
    capabilities: async () => (capabilities ? (await import("./host.ts")).readCapabilities(capabilities, admit) : {}),
  };
}

/** The options that a hermes-agent file means without saying so. */
function impliedByHermes(file: ConfigFile, choice: Choice, options: Record<string, unknown>, sync: MappingInput[]) {
  const { Environment } = choice;
  const { env, envPassthrough, cwd } = Environment.backend.options.parse(options);
  const implied: Record<string, unknown> = {};
  // The environment passes on the process's own variables, which those of `.env` are not among.
  const secrets = envPassthrough.filter((name) => !(name in process.env) && file.variables[name] !== undefined);
  if (secrets.length > 0) {
    implied.env = { ...Object.fromEntries(secrets.map((name) => [name, file.variables[name]])), ...env };
  }
  const mappings = SHARES_HOST_PATHS.has(Environment.backend.name) ? [] : impliedMappings(dirname(file.path), choice);
  if (mappings.length > 0) implied.sync = [...sync, ...mappings.map((one) => protectConfig(one, file))];
  // Commands start in the first mapping, which must not be the agent's skills.
  if (mappings.length > 0 && sync.length === 0 && cwd === undefined) {
    implied.cwd = (Environment.backend.isolates && new Environment(options as never).workFolder) || "~";
  }
  return implied;
}
