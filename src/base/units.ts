import { BadValue } from './errors.js'

const MILLISECONDS: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 }
const BYTES: Record<string, number> = { gib: 2 ** 30, mib: 2 ** 20, kib: 2 ** 10, gb: 1e9, mb: 1e6, kb: 1e3, b: 1 }

/** Milliseconds. A bare number is refused, because it could mean seconds or milliseconds. */
export function parseDuration(text: string): number {
  const compact = text.replace(/\s/g, '').toLowerCase()
  if (compact === '0') return 0
  if (!/^(\d+(\.\d+)?(ms|[dhms]))+$/.test(compact)) {
    throw new BadValue('Write a duration with a unit (ms, s, m, h or d), such as 30s or 1h30m.')
  }
  const parts = [...compact.matchAll(/([\d.]+)([a-z]+)/g)]
  return Math.round(parts.reduce((sum, [, n, unit]) => sum + Number(n) * (MILLISECONDS[unit as string] as number), 0))
}

export function formatDuration(ms: number): string {
  const [unit, size] = Object.entries(MILLISECONDS).find(([, size]) => ms >= size && ms % size === 0) ?? ['s', 1]
  return `${ms / size}${unit}`
}

/** Bytes. Kubernetes' `Mi` is read as `MiB`. */
export function parseSize(text: string): number {
  const [, count, unit = ''] = /^(\d+(?:\.\d+)?)\s*([kmg]i?)?b?$/.exec(text.trim().toLowerCase()) ?? []
  if (!count) throw new BadValue('Write a size such as 512KiB, 10MiB or 1GB.')
  return Math.round(Number(count) * (BYTES[`${unit}b`] as number))
}

export function formatSize(bytes: number): string {
  const unit = ['GiB', 'MiB', 'KiB'].find((name) => bytes >= (BYTES[name.toLowerCase()] as number)) ?? 'B'
  return `${Number((bytes / (BYTES[unit.toLowerCase()] as number)).toFixed(1))}${unit}`
}

/** The statuses that `409`, `4xx` or `520-530` names. */
export function parseStatuses(written: string): number[] {
  const text = written.replace(/\s/g, '').replace(/^([2-5])xx$/i, (_, digit) => `${digit}00-${digit}99`)
  const [, first, last = first] = /^([2-5]\d\d)(?:-([2-5]\d\d))?$/.exec(text) ?? []
  const length = Number(last) - Number(first) + 1
  if (!(length > 0)) throw new BadValue('Write a status such as 429, a class such as 4xx, or a range such as 520-530.')
  return Array.from({ length }, (_, i) => Number(first) + i)
}

export function formatStatuses(statuses: ReadonlySet<number>): string {
  const runs: [first: number, last: number][] = []
  for (const status of [...statuses].sort()) {
    const run = runs.at(-1)
    if (run?.[1] === status - 1 && status % 100 > 0) run[1] = status
    else runs.push([status, status])
  }
  const format = ([first, last]: [number, number]): string[] => {
    if (last - first === 99) return [`${first / 100}xx`]
    return last - first > 2 ? [`${first}-${last}`] : parseStatuses(`${first}-${last}`).map(String)
  }
  return runs.flatMap(format).join(', ')
}
