import { GuesthouseError } from "../../src/environment/errors.ts";
import { applyConfig } from "./config-file.ts";
import { DESTINATION_HINT, type Destination, parseDestination } from "./destination.ts";
import { HostSettings } from "./host-settings.ts";
import type { ParsedSshOptions } from "./options.ts";
import { expandHome } from "./user-files.ts";

const MAX_JUMPS = 16;
const CONNECT_TIMEOUT_SECONDS = 30;
const USER_KNOWN_HOSTS = ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"];
const GLOBAL_KNOWN_HOSTS = ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"];

/** All that it takes to log in to one machine. */
export interface Hop {
  /** `user@host:port` */
  label: string;
  host: string;
  port: number;
  user: string;
  /** The machine that this one is reached through. */
  jump?: Hop;
  proxyCommand?: string;
  connectTimeoutMs: number;
  trust: Trust;
  credentials: Credentials;
}

export interface Trust {
  /** The host as known_hosts spells it. */
  name: string;
  files: string[];
  /** Where a new key goes. */
  recordIn?: string;
  acceptNew: boolean;
  hashNew: boolean;
  fingerprint?: string;
}

export interface Credentials {
  keyFiles: string[];
  identitiesOnly: boolean;
  agent?: string;
  passphrase?: string;
  password?: string;
}

/** Works out, from the options and ssh_config, how to reach the host. It makes no connection. */
export async function resolveRoute(options: ParsedSshOptions): Promise<Hop> {
  const named = destinationOf(options.host);
  const settings = new HostSettings({ ...named, user: options.user ?? named.user, port: options.port ?? named.port });
  if (options.proxyJump) settings.set("proxyjump", [options.proxyJump]);
  const hop = await resolveHop(settings, options, 0);
  hop.trust.fingerprint = options.hostKeyFingerprint;
  hop.credentials.password = options.password;
  return hop;
}

async function resolveHop(settings: HostSettings, options: ParsedSshOptions, depth: number): Promise<Hop> {
  await applyConfig(settings, options.config);
  const { hostName: host, port, user } = settings;
  const proxyCommand = settings.text("proxycommand");
  return {
    label: `${user}@${host.includes(":") ? `[${host}]` : host}:${port}`,
    host,
    port,
    user,
    jump: await resolveJump(settings, options, depth),
    proxyCommand: proxyCommand && settings.command(proxyCommand),
    connectTimeoutMs: 1000 * (Number(settings.text("connecttimeout")) || CONNECT_TIMEOUT_SECONDS),
    trust: trustOf(settings, options),
    credentials: credentialsOf(settings, options),
  };
}

/** The last host of a chain is reached through those before it, and the first as its own config says. */
async function resolveJump(from: HostSettings, options: ParsedSshOptions, depth: number): Promise<Hop | undefined> {
  const chain = from.text("proxyjump")?.split(",") ?? [];
  const last = chain.pop();
  if (last === undefined) return undefined;
  if (depth === MAX_JUMPS) {
    throw new GuesthouseError(
      "invalid_config",
      `ProxyJump leads through more than ${MAX_JUMPS} hosts. If ${from.alias} is its own jump host, ` +
        'give it "ProxyJump none" earlier in ssh_config.',
    );
  }
  const settings = new HostSettings(destinationOf(from.path(last)));
  if (chain.length > 0) settings.set("proxyjump", [from.path(chain.join(","))]);
  return resolveHop(settings, options, depth + 1);
}

function destinationOf(text: string): Destination {
  const destination = parseDestination(text);
  if (destination) return destination;
  throw new GuesthouseError("invalid_config", `${JSON.stringify(text)} is not ${DESTINATION_HINT}.`);
}

function trustOf(settings: HostSettings, { knownHosts, acceptNewHostKey }: ParsedSshOptions): Trust {
  const paths = (keyword: string, usual: string[]) =>
    (settings.words(keyword) ?? usual).filter((path) => path !== "none").map((path) => settings.path(path));
  const own = knownHosts ? [expandHome(knownHosts)] : paths("userknownhostsfile", USER_KNOWN_HOSTS);
  const { hostName, port } = settings;
  return {
    name: settings.text("hostkeyalias")?.toLowerCase() ?? (port === 22 ? hostName : `[${hostName}]:${port}`),
    files: knownHosts ? own : [...own, ...paths("globalknownhostsfile", GLOBAL_KNOWN_HOSTS)],
    recordIn: own[0],
    acceptNew: acceptNewHostKey ?? settings.is("stricthostkeychecking", "accept-new", "no", "off", "false"),
    hashNew: settings.is("hashknownhosts", "yes", "true"),
  };
}

function credentialsOf(settings: HostSettings, { key, passphrase }: ParsedSshOptions): Credentials {
  const configured = [...settings.identityFiles].map((path) => settings.path(path));
  return {
    keyFiles: [...new Set(key ? [expandHome(key), ...configured] : configured)],
    identitiesOnly: settings.is("identitiesonly", "yes", "true"),
    agent: agentOf(settings),
    passphrase,
  };
}

function agentOf(settings: HostSettings): string | undefined {
  if (settings.is("identityagent", "none")) return undefined;
  const value = settings.text("identityagent") ?? "SSH_AUTH_SOCK";
  const variable = value === "SSH_AUTH_SOCK" ? value : /^\$(\w+)$/.exec(value)?.[1];
  return variable ? process.env[variable] : settings.path(value);
}
