import type { Shell } from "./shell.ts";

export async function openTestcontainers(image: string, networkMode?: string): Promise<Shell> {
  const { GenericContainer } = await import("testcontainers");
  const builder = new GenericContainer(image).withCommand(["sleep", "3600"]);
  const container = await (networkMode ? builder.withNetworkMode(networkMode) : builder).start();
  return {
    run: async (command) => (await container.exec(["bash", "-c", command])).stdout,
    [Symbol.asyncDispose]: async () => void (await container.stop()),
  };
}
