import { onTestFinished } from "vitest";
import { createEnvironment } from "../../src/create.ts";
import { type RecordFilter, RecordReader } from "../../src/records/reader.ts";
import { temporaryFolder } from "../support/processes.ts";

export async function readItems(folder: string, filter?: RecordFilter) {
  using reader = await RecordReader.open({ folder });
  return [...reader.items(filter)].map((item) => reader.resolve(item));
}

/** A local environment with records of its own. */
export async function recorded({ records = {}, ...options }: Record<string, object | string> = {}, context = {}) {
  const [folder, cwd] = [await temporaryFolder(), await temporaryFolder()];
  const env = await createEnvironment(
    { backend: "local", cwd, autoSourceBashrc: false, ...options, records: { folder, ...(records as object) } },
    context,
  );
  onTestFinished(() => env.cleanup());
  return { env, folder, cwd, items: (filter?: RecordFilter) => readItems(folder, filter) };
}
