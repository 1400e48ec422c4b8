import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";

declare module "vitest" {
  interface ProvidedContext {
    homes: string;
  }
}

/** Makes the folder that holds each test file's home, and removes it after the run. */
export default async function setUp(project: TestProject) {
  const homes = await realpath(await mkdtemp(join(tmpdir(), "gh-homes-")));
  project.provide("homes", homes);
  return () => rm(homes, { recursive: true, force: true });
}
