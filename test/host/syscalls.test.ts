import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { describeWith } from "../support/lab.ts";

const MACHINES = {
  x86_64: { header: "/usr/include/x86_64-linux-gnu/asm/unistd_64.h", elf: "EM_X86_64" },
  aarch64: { header: "/usr/aarch64-linux-gnu/include/asm-generic/unistd.h", elf: "EM_AARCH64" },
};
const AUDIT_64_BIT_LITTLE_ENDIAN = 0xc0000000;

function readDefines(path) {
  const defines = [...readFileSync(path, "utf8").matchAll(/^#define\s+(\w+)\s+(\w+)/gm)];
  // Where a name is defined twice, the 64-bit branch comes first.
  return Object.fromEntries(defines.reverse().map(([, name, value]) => [name, value]));
}

function readCalls(header) {
  const defines = readDefines(header);
  const calls = Object.entries(defines).map(([name, value]) => [name, Number(defines[value] ?? value)]);
  const numbered = calls.filter(([name, number]) => name.startsWith("__NR_") && !Number.isNaN(number));
  return Object.fromEntries(numbered.map(([name, number]) => [name.slice("__NR_".length), number]));
}

describeWith("programs", "the seccomp filter", () => {
  test.for(Object.keys(MACHINES))("agrees with the kernel's headers for %s", (machine) => {
    const known = readCalls(MACHINES[machine].header);
    const argv = ["-B", "test/host/syscalls.py", machine, JSON.stringify(known)];
    const ours = JSON.parse(execFileSync("python3", argv, { env: { ...process.env, PYTHONPATH: "python" } }));
    const present = (names) => names.filter((name) => name in known);

    expect(ours.numbers).toEqual(Object.fromEntries(present(ours.names).map((name) => [name, known[name]])));
    const elf = Number(readDefines("/usr/include/linux/elf-em.h")[MACHINES[machine].elf]);
    expect(ours.architecture).toBe(AUDIT_64_BIT_LITTLE_ENDIAN + elf);
    const numbersOf = (names) => new Set(names.map((name) => known[name]));
    const allowed = Object.keys(known).filter((name) => ours.verdicts[name] === "allow");
    expect(numbersOf(allowed)).toEqual(numbersOf(present([...ours.harmless, "fcntl", "open", "openat", "prlimit64"])));
    expect(ours.verdicts).toMatchObject({
      clone3: "ENOSYS",
      io_uring_setup: "ENOSYS",
      socket: "EPERM",
      truncate: "EPERM",
    });
    expect(ours.foreign).toEqual(["kill", "ENOSYS"]);
  });
});
