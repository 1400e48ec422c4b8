import { GuesthouseError } from "../src/environment/errors.ts";
import { compare, type Ledger, needsDigest, type Plan } from "./compare.ts";
import { looksEmptied } from "./emptied.ts";
import { type Entry, same } from "./entry.ts";
import { Filter, type Reservations } from "./filter/filter.ts";
import type { Mapping } from "./mapping.ts";
import type { SkipReason } from "./report.ts";
import { Scanner } from "./scan.ts";
import type { Side, SideName, Sightings } from "./side.ts";
import { Node, splitPath } from "./tree.ts";

export type Sides = Record<SideName, Side>;

/** What is known of one mapping: its tree, seen three ways, and how to bring that up to date. */
export class Pair implements Ledger {
  readonly root = new Node();
  readonly skipped = new Map<Node, SkipReason>();
  /** The nodes whose baseline has yet to be stored. */
  readonly unsaved = new Set<Node>();
  readonly scanners: Record<SideName, Scanner>;
  readonly #mapping: Mapping;
  readonly #filter: Filter;
  #trusted = false;
  /** Whether all that is new in the sandbox, since the last look for a wipe, came by notification. */
  #watched = false;

  constructor(mapping: Mapping, reservations: Reservations) {
    this.#mapping = mapping;
    this.#filter = new Filter(mapping, reservations);
    const scanner = (name: SideName) => new Scanner(this.root, name, this.#filter, mapping.limits.entries);
    this.scanners = { host: scanner("host"), sandbox: scanner("sandbox") };
  }

  /** Whether there is anything to compare. */
  get pending(): boolean {
    const { host, sandbox, base, hasPending } = this.root;
    return hasPending || !sandbox || !same(host, base) || !same(sandbox, base);
  }

  /** Makes the next refresh a full scan. */
  distrust(): void {
    this.#trusted = false;
  }

  /** With `sandboxFirst`, the host is not asked at all unless the sandbox has something new. */
  async refresh(sides: Sides, sandboxFirst = false): Promise<void> {
    const { host, sandbox } = this.scanners;
    const asking = sides.sandbox.changes(sandbox.unwatchable);
    if (sandboxFirst && this.#trusted && !this.pending && (await asking)?.size === 0) return;
    const [onHost, inSandbox] = await Promise.all([sides.host.changes(host.unwatchable), asking]);
    const newRules = this.#reloadRules(this.#trusted ? onHost : undefined);
    const trusted = this.#trusted && !newRules;
    this.#watched &&= this.#trusted && inSandbox !== undefined;
    this.#trusted = false;
    // Both must end before a failure is passed on, or one would go on changing the tree.
    const updates = await Promise.allSettled([
      sandbox.update(sides.sandbox, trusted ? inSandbox : undefined),
      host.update(sides.host, trusted ? onHost : undefined),
    ]);
    for (const update of updates) if (update.status === "rejected") throw update.reason;
    this.#trusted = true;
  }

  /** If the sandbox's copy was wiped, takes the missing files out of the baseline, so that they count as new. */
  async disownIfEmptied(sides: Sides): Promise<boolean> {
    await this.#digestUnsure(sides, "sandbox");
    const emptied = looksEmptied(this.root, this.#watched);
    this.#watched = true;
    if (!emptied) return false;
    const entered = this.root.collect((node) => node.base && (!node.sandbox || node.sandbox.kind === "folder"));
    this.#disown(entered.filter(({ sandbox }) => !sandbox));
    return true;
  }

  /** Drops the whole baseline, since it describes another sandbox. */
  forget(): void {
    this.#disown(this.root.collect());
    this.unsaved.clear();
    this.distrust();
  }

  async plan(sides: Sides): Promise<Plan> {
    await this.#digestUnsure(sides, "host");
    await this.#digestUnsure(sides, "sandbox");
    this.#checkRoots();
    return compare(this.root, this.#mapping.mode, this);
  }

  async digest(sides: Sides, name: SideName, nodes: readonly Node[]): Promise<void> {
    if (nodes.length === 0) return;
    const digests = await sides[name].digest(nodes.map(({ path }) => path));
    for (const [index, node] of nodes.entries()) {
      const entry = node[name];
      if (entry) entry.content = digests[index];
    }
  }

  agree(node: Node, base: Entry | undefined): void {
    if (node.base === base) return;
    node.base = base;
    this.unsaved.add(node);
  }

  #digestUnsure(sides: Sides, name: SideName): Promise<void> {
    const unsure = this.root.collectPending().filter((node) => needsDigest(node, name));
    return this.digest(sides, name, unsure);
  }

  #disown(nodes: readonly Node[]): void {
    for (const node of nodes) {
      this.agree(node, undefined);
      node.markPending();
    }
  }

  #reloadRules(changes: Sightings | undefined): boolean {
    const { ignoreFiles } = this.#filter;
    if (!changes) return ignoreFiles.reload();
    // A folder may have come with ignore files of its own, or gone with them.
    const suspects = [...changes.keys()].flatMap((path) => {
      const [folder, name] = splitPath(path);
      if (ignoreFiles.isIgnoreFile(name)) return [folder];
      return (
        this.root
          .find(path)
          ?.collect((node) => node.hasChildren)
          .map((node) => node.path) ?? []
      );
    });
    return ignoreFiles.reload(suspects);
  }

  #checkRoots(): void {
    const { host, remote } = this.#mapping;
    const kinds = [this.root.host?.kind, this.root.sandbox?.kind];
    const usable = kinds.every((kind) => kind === undefined || kind === "file" || kind === "folder");
    if (usable && (kinds[0] === kinds[1] || kinds.includes(undefined))) return;
    const [here = "missing", there = "missing"] = kinds;
    throw new GuesthouseError(
      "sync_failed",
      `${host} (${here}) cannot be synced with ${remote} (${there}). Both must be readable folders, or both files.`,
    );
  }
}
