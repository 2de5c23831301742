import { FENCE_TTL, GROUP_CHARS, type Op, QUEUE_PLACE_MS } from './backend.js'
import type { Table } from './table.js'

/** A lock is a list of these. The holder's ticket is 0. A waiter's is the time that it first asked, in microseconds. */
interface QueueEntry {
  owner: string
  ticket: number
  expiry: number
}

export function lock(table: Table, { names, value, expected, ttl }: Op): number | undefined {
  const [owner, from, now] = [value.toString(), expected.toString(), table.now()]
  const micros = now * 1000
  const locks = names.slice(0, -1).map((name) => ({ name, ...split(table, name, owner, from) }))
  const ticket = Math.min(micros, ...locks.map(({ own }) => own?.ticket ?? micros))
  const ahead = Math.min(...locks.flatMap(({ others }) => others.map((entry) => entry.ticket)))
  const isGranted = ahead > 0 && ticket <= ahead
  const entry = isGranted
    ? { owner, ticket: 0, expiry: now + ttl }
    : { owner, ticket: ticket || micros, expiry: now + QUEUE_PLACE_MS }
  for (const { name, others } of locks) save(table, name, [...others, entry])
  if (!isGranted) return undefined

  const counter = names.at(-1) as string
  const fence = Math.max(micros, Number(table.get(counter) ?? 0) + 1)
  table.set(counter, Buffer.from(String(fence)), FENCE_TTL)
  return fence
}

export function unlock(table: Table, { names, value }: Op, announcements: string[]): true {
  const owner = value.toString()
  for (const name of names) {
    const { own, others } = split(table, name, owner)
    if (own) save(table, name, others)
    if (own && others.length > 0) announcements.push(name.slice(GROUP_CHARS) + owner)
  }
  return true
}

export function regrant(table: Table, { names, value, ttl }: Op): boolean {
  const owner = value.toString()
  let wasMissing = false
  for (const name of names) {
    const { own, others } = split(table, name, owner)
    if (own?.ticket === 0) continue
    save(table, name, [...others, { owner, ticket: 0, expiry: table.now() + ttl }])
    wasMissing = true
  }
  return wasMissing
}

export function raiseFence(table: Table, { names, value }: Op): true {
  const counter = names[0] as string
  if (Number(table.get(counter) ?? 0) < Number(value)) table.set(counter, value, FENCE_TTL)
  return true
}

/** The entry of `owner` or of `from`, and the other entries that have not expired. */
function split(table: Table, name: string, owner: string, from = owner): { own?: QueueEntry; others: QueueEntry[] } {
  const now = table.now()
  const entries = (table.get(name)?.toString().split('\n') ?? []).map((line): QueueEntry => {
    // Release 0.1.0 stored only the holder's name.
    const [who = '', ticket = 0, expiry = now + table.remaining(name)] = line.split(' ')
    return { owner: who, ticket: Number(ticket), expiry: Number(expiry) }
  })
  const isOwn = (entry: QueueEntry): boolean => entry.owner === owner || entry.owner === from
  return { own: entries.findLast(isOwn), others: entries.filter((entry) => !isOwn(entry) && entry.expiry > now) }
}

function save(table: Table, name: string, entries: QueueEntry[]): void {
  if (entries.length === 0) return table.delete(name)
  const text = entries.map(({ owner, ticket, expiry }) => `${owner} ${ticket} ${expiry}`).join('\n')
  table.set(name, Buffer.from(text), Math.max(...entries.map(({ expiry }) => expiry)) - table.now())
}
