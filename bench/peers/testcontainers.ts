import type { Shell } from "./shell.ts";

export async function openTestcontainers(image: string): Promise<Shell> {
  const { GenericContainer } = await import("testcontainers");
  // Like ours it gets no network, which would take a while to set up.
  const container = await new GenericContainer(image).withCommand(["sleep", "3600"]).withNetworkMode("none").start();
  return {
    run: async (command) => (await container.exec(["bash", "-c", command])).stdout,
    [Symbol.asyncDispose]: async () => void (await container.stop()),
  };
}
