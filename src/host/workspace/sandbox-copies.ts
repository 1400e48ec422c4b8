import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { BaseEnvironment } from "../../environment/base.ts";
import { hasCode } from "../../environment/errors.ts";
import { resolvePath } from "../../environment/paths.ts";
import type { Connection } from "../../environment/resident/connection.ts";
import { cwdOf } from "../../environment/shell/state.ts";
import { type Change, refusal } from "../response.ts";
import { Turnstile } from "../turnstile.ts";
import { changesIn } from "./changes.ts";
import type { Review, WorkspaceCopy } from "./copy.ts";
import type { WorkspaceSettings } from "./options.ts";
import { type Fork, HostOrigin, type Origin, SandboxOrigin, syncOf } from "./origin.ts";
import { sandboxFiles } from "./sandbox-files.ts";

const open = new WeakMap<BaseEnvironment, Set<SandboxCopies>>();

/** An environment's cleanup lets go of these, so that a Host that was never closed leaves no watch or mirror. */
function openOn(environment: BaseEnvironment): Set<SandboxCopies> {
  const known = open.get(environment);
  if (known) return known;
  const all = new Set<SandboxCopies>();
  open.set(environment, all);
  environment.intercept({
    async close() {
      for (const copies of all) await copies.close();
    },
  });
  return all;
}

/** Makes each Run's copy of the workspace, in a folder of the resident's. */
export class SandboxCopies {
  readonly #environment: BaseEnvironment;
  readonly #workspace: WorkspaceSettings;
  readonly #connection: Connection;
  readonly #hasLandlock: boolean;
  /** No copy is made while an export is being applied, so that no Run sees half of another's changes. */
  readonly #turn = new Turnstile(1);
  #made: { folder: string; origin: Origin } | undefined;
  #remote: string | undefined;

  constructor(
    environment: BaseEnvironment,
    workspace: WorkspaceSettings,
    connection: Connection,
    hasLandlock: boolean,
  ) {
    this.#environment = environment;
    this.#workspace = workspace;
    this.#connection = connection;
    this.#hasLandlock = hasLandlock;
  }

  async make(signal: AbortSignal): Promise<WorkspaceCopy> {
    using _ = await this.#turn.enter(signal);
    const remote = await this.#locateRemote(signal);
    const { write, exclude } = this.#workspace;
    if (remote && this.#hasLandlock && !write && exclude.length === 0) return this.#inPlace(remote);
    this.#made ??= await this.#prepare(remote);
    const { folder, origin } = this.#made;
    const path = `${folder}/${randomUUID()}`;
    const fork = await origin.fork(path, signal);
    return {
      path,
      readOnly: false,
      ...sandboxFiles(this.#connection, path),
      export: (review, signal) => this.#export(origin, fork, review, signal),
      release: async () => {
        await fork.copy.close();
        await this.#remove(path);
      },
    };
  }

  async close(): Promise<void> {
    if (!this.#made) return;
    const { folder, origin } = this.#made;
    this.#made = undefined;
    openOn(this.#environment).delete(this);
    await origin.close();
    await this.#remove(folder);
  }

  async #export(origin: Origin, { copy, unsent }: Fork, review: Review, signal: AbortSignal): Promise<Change[]> {
    let turn: Disposable | undefined;
    try {
      await origin.beforeExport?.(signal);
      const report = await copy.pull({
        signal,
        review: async (planned) => {
          await review(changesIn({ ...planned, skipped: [] }));
          turn ??= await this.#turn.enter(signal); // only now, so that a slow approval holds no other Run up
        },
      });
      if (turn) await origin.afterExport?.();
      return changesIn({ ...report, skipped: report.skipped.filter(({ path }) => !unsent.has(path)) });
    } finally {
      turn?.[Symbol.dispose]();
    }
  }

  /** A relative path is fixed at the first Run, so that no later `cd` moves the grant. */
  async #locateRemote(signal: AbortSignal): Promise<string | undefined> {
    if (this.#workspace.remote === undefined) return undefined;
    const { state, driver } = await this.#environment.session();
    this.#remote ??= resolvePath(this.#workspace.remote, { cwd: cwdOf(state), home: driver.target.home });
    await syncOf(this.#environment)?.push({ signal });
    try {
      return await this.#folderOperation("locate", { path: this.#remote });
    } catch (error) {
      if (!hasCode(error, "ENOENT", "ENOTDIR")) throw error;
      throw refusal(
        "workspace_missing",
        `The workspace ${this.#remote} is not a folder in the sandbox. Create it first.`,
      );
    }
  }

  #inPlace(path: string): WorkspaceCopy {
    const files = sandboxFiles(this.#connection, path);
    return { path, readOnly: true, ...files, export: async () => [], release: async () => undefined };
  }

  async #prepare(remote: string | undefined): Promise<{ folder: string; origin: Origin }> {
    const folder = await this.#folderOperation("reserve", { name: `workspace-${randomUUID()}` });
    const origin = remote
      ? new SandboxOrigin(this.#environment, this.#workspace, remote)
      : await HostOrigin.open(this.#environment, this.#workspace, `${folder}/master`);
    openOn(this.#environment).add(this);
    return { folder, origin };
  }

  async #folderOperation(name: string, params: object): Promise<string> {
    return (await this.#connection.open(`guest.folders:${name}`, params).result(z.string().startsWith("/"))).value;
  }

  /** A resident that has gone took its folders along. */
  async #remove(path: string): Promise<void> {
    if (!this.#connection.closed) await this.#connection.open("guest.folders:remove", { path }).result(z.null());
  }
}
