import type { BaseEnvironment } from "../../environment/base.ts";
import type { Confinement } from "../response.ts";
import type { Offer } from "../runtime.ts";

/** Turns the measures that the template found to work into what a response says, and what a Guest can still do. */
export function describeGuests(
  enforced: readonly string[],
  { backend, options }: BaseEnvironment,
  { confine, subprocess }: { confine: boolean; subprocess: boolean },
): Pick<Offer, "confinement" | "provides"> {
  const hasLandlock = enforced.includes("landlock");
  const hasSeccomp = enforced.includes("seccomp");
  const walls = backend.isolates ? "backend" : "none";
  const isOffline = backend.isolates && !options.network;
  const canSpawn = subprocess || !hasSeccomp;
  const limits: Confinement["limits"] = (["memory", "cpu", "fileSize"] as const).filter((name) =>
    enforced.includes(name),
  );
  if (!canSpawn || enforced.includes("tasks")) limits.push("processes");
  return {
    confinement: {
      profile: !confine ? "trusted" : hasLandlock && hasSeccomp ? "native" : "backend",
      files: hasLandlock ? "landlock" : walls,
      network: hasSeccomp ? "seccomp" : isOffline ? "backend" : "none",
      processes: hasSeccomp ? "seccomp" : walls,
      privilegesDropped: enforced.includes("privileges"),
      limits,
    },
    provides: [
      "native_extension",
      "threads",
      ...(canSpawn ? (["subprocess"] as const) : []),
      ...(hasSeccomp || isOffline ? [] : (["network"] as const)),
    ],
  };
}
