import {
  FENCE_TTL,
  HEAD_BYTES,
  LOCK_GROUP,
  type Op,
  type Result,
  startsWith,
  VACATED,
  VACATED_TTL,
  Verb,
} from './backend.js'
import type { Table } from './embedded/table.js'

/** A guard holds the name of its entry. */
export function holderIn(bytes: Buffer): string | undefined {
  const text = bytes.length === 24 ? bytes.toString('latin1') : ''
  return /^[\da-f]+$/.test(text) ? text : undefined
}

function occupant(table: Table, name: string): Buffer | undefined {
  const stored = table.get(name)
  return stored?.equals(VACATED) ? undefined : stored
}

/** The result of an operation that turns out to need no write, and so no transaction. */
export function peek(table: Table, { verb, names, expected, value }: Op): Result | undefined {
  if (verb !== Verb.read && verb !== Verb.claim) return undefined
  const name = names[0] as string
  const found = occupant(table, name)
  if (verb === Verb.read) return found ?? 0
  if (found && !found.equals(value) && (expected.length === 0 || !startsWith(found, expected))) return found
  for (const guard of names.slice(1)) {
    const taken = occupant(table, guard)
    const heldBy = taken && (holderIn(taken) ?? guard)
    if (heldBy && heldBy !== name) return { guard, heldBy }
  }
  return undefined
}

/** Guards follow their entry, except those that another entry has taken. No bytes delete it. */
function write(table: Table, [name, ...guards]: string[], value: Buffer, ttl: number): 1 {
  const pointer = Buffer.from(name as string)
  const isFreed = value.length === 0 || value.equals(VACATED)
  if (value.length > 0) table.set(name as string, value, ttl)
  else table.delete(name as string)
  for (const guard of guards) {
    const holder = table.get(guard) ?? pointer
    if (isFreed && holder.equals(pointer)) table.delete(guard)
    if (!isFreed && (holder.equals(pointer) || holder.equals(VACATED))) table.set(guard, pointer, ttl)
  }
  return 1
}

/** Runs one operation inside a write transaction. */
export function apply(table: Table, op: Op, announcements: string[]): Result {
  const { verb, names, expected, value, ttl } = op
  const name = names[0] as string
  switch (verb) {
    case Verb.read:
    case Verb.claim:
      return peek(table, op) ?? (table.get(name)?.equals(VACATED) ? 1 : 0) + write(table, names, value, ttl)
    case Verb.settle:
    case Verb.replace: {
      const found = table.get(name)
      if (found && !found.equals(value) && !startsWith(found, expected)) return 0
      return write(table, names, value, verb === Verb.replace ? Math.max(table.remaining(name), ttl) : ttl)
    }
    case Verb.restore: {
      const found = table.get(name)
      const isFree = !found || (found.equals(VACATED) && VACATED_TTL - table.remaining(name) >= Number(expected))
      return isFree ? write(table, names, value, ttl) : found.subarray(0, HEAD_BYTES)
    }
    case Verb.regrant:
      return regrant(table, op)
    case Verb.raiseFence:
      if (Number(table.get(name) ?? 0) < Number(value)) table.set(name, value, ttl)
      return 1
    case Verb.enrol:
      return enrol(table, name, op)
    case Verb.extendTtl: {
      const found = table.get(name)
      if (found && !startsWith(found, expected)) return 0
      if (table.remaining(name) < ttl) table.set(name, found ?? value, ttl)
      return 1
    }
    case Verb.lock:
      return lock(table, names.slice(0, -1), names.at(-1) as string, op)
    case Verb.unlock:
      for (const held of names.filter((lockName) => table.get(lockName)?.equals(value))) {
        table.delete(held)
        announcements.push(`${held.slice(LOCK_GROUP.length)}${value}`)
      }
      return 1
    case Verb.announce:
      announcements.push(value.toString())
      return 1
  }
}

/** No turns are kept: this store serves one gateway, which queues its own waiters. */
function lock(table: Table, names: string[], fenceName: string, { value: owner, expected: from, ttl }: Op): number {
  const holders = names.map((name) => table.get(name) ?? owner)
  if (!holders.every((holder) => holder.equals(owner) || holder.equals(from))) return 0
  for (const name of names) table.set(name, owner, ttl)
  const fence = Math.max(Date.now() * 1000, Number(table.get(fenceName)?.toString() ?? 0) + 1)
  table.set(fenceName, Buffer.from(String(fence)), FENCE_TTL)
  return fence
}

function regrant(table: Table, { names, value: owner, ttl }: Op): number {
  const lost = names.filter((name) => !table.get(name)?.equals(owner))
  for (const name of lost) table.set(name, owner, ttl)
  return Math.min(lost.length, 1)
}

function enrol(table: Table, name: string, { expected: member, value: text, ttl }: Op): Buffer {
  const now = Date.now()
  const expiryOf = (line: string): number => Number(line.split(' ')[1])
  const before = table.get(name)?.toString().split('\n') ?? []
  const others = before.filter((line) => !line.startsWith(`${member} `) && expiryOf(line) > now)
  const lines = [`${member} ${now + ttl} ${text}`, ...others]
  const list = Buffer.from(`${lines.join('\n')}\n`)
  table.set(name, list, Math.max(...lines.map(expiryOf)) - now)
  return list
}
