import { hash } from 'node:crypto'

/** 96 bits of SHA-256 in hex. IDs, callers and fingerprints are stored in this form, so it can never change. */
export function digest(data: string | Uint8Array): string {
  return hash('sha256', data, 'hex').slice(0, 24)
}
