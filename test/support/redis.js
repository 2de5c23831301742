import { Redis } from 'ioredis'
import { freePort, launch, onStop, tempDir, until } from './process.js'
import { tool } from './tools.js'

/** A real redis-server on loopback. Pass the `port` and `dir` of a stopped one to restart it. */
export async function startRedis({ port, dir = tempDir(), args = [], password } = {}) {
  port ??= await freePort()
  const server = launch(tool('redis-server'), [
    ...['--port', String(port), '--bind', '127.0.0.1', '--dir', dir, '--save', ''],
    ...(password ? ['--requirepass', password] : []),
    ...args.map(String),
  ])
  await until(() => /ready to accept connections/i.test(server.stdout)).catch(() => {
    throw new Error(`redis-server did not start:\n${server.stdout}${server.stderr}`)
  })
  const client = new Redis({ port, host: '127.0.0.1', password, lazyConnect: true }).on('error', () => {})
  onStop(() => client.disconnect())
  return Object.assign(server, {
    port,
    dir,
    client,
    url: `redis://127.0.0.1:${port}`,
    /** Kills it if it still runs, and starts another in its place, which has only what was saved to disk. */
    async restart() {
      await server.stop()
      return startRedis({ port, dir, args, password })
    },
  })
}
