import { isFolder, isHidden } from "./entry.ts";
import type { Node } from "./tree.ts";

/**
 * Whether the sandbox's copy was lost or wiped, rather than edited: none of its files is left, and fewer than half
 * as many have come in their place. `rm -rf *` spares names that start with a dot, so those prove nothing.
 */
export function looksEmptied(root: Node): boolean {
  if (!root.base || isHidden(root.sandbox)) return false;
  if (!root.sandbox) return true;
  const visible = (node: Node) => !node.name.startsWith(".");
  for (const node of root.children) if (visible(node) && hasSurvivor(node)) return false;

  const all = [...root.children];
  const hadVisible = count(all.filter(visible), "base");
  const tops = hadVisible > 0 ? all.filter(visible) : all;
  // To delete the only file, beside folders or dot files that stay, is an edit.
  if (hadVisible === 1 && all.some((node) => node.base && node.sandbox)) return false;
  return !tops.some(hasSurvivor) && count(tops, "sandbox") * 2 < count(tops, "base");
}

function hasSurvivor(node: Node): boolean {
  if (!node.base || !node.sandbox) return false;
  if (!isFolder(node.base) || !isFolder(node.sandbox)) return true;
  for (const child of node.children) if (hasSurvivor(child)) return true;
  return false;
}

function count(tops: readonly Node[], view: "base" | "sandbox"): number {
  const nodes = tops.flatMap((top) => top.collect((node) => node[view]));
  return nodes.filter((node) => node[view]?.kind === "file" || node[view]?.kind === "link").length;
}
