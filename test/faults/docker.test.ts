import { describeWith } from "../support/lab.ts";
import { cut, fillSandbox, freeze, killResident, removeContainer, restart } from "./faults.ts";
import { testFaults, useWorld } from "./matrix.ts";
import { startEngine } from "./servers.ts";

describeWith("docker", "on Docker", () => {
  const world = useWorld(startEngine);
  // A container ends with the connection that holds it.
  const fatal = [cut, restart].map((fault) => ({ ...fault, fatal: true }));
  // A request to the engine that freezes on its way is given two minutes, which is too long to wait for here.
  const frozen = [
    { ...freeze, during: ["command", "push", "pull", "Run"] },
    { ...freeze, during: ["cleanup"], atOnce: true },
  ];
  testFaults(world, [...frozen, killResident, removeContainer, fillSandbox, ...fatal]);
});
