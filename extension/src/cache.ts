/** Results that several views and Applications share for a while. A failure is not kept. */
export class Cache<T> {
  private static all: Cache<unknown>[] = [];
  private entries = new Map<string, Promise<T>>();

  constructor(private lifetimeMs: number) {
    Cache.all.push(this);
  }

  static clearAll(): void {
    for (const cache of Cache.all) cache.entries.clear();
  }

  async get(key: string, signal: AbortSignal, load: () => Promise<T>): Promise<T> {
    const known = this.entries.get(key);
    if (known) {
      try {
        return await known;
      } catch (error) {
        // The view that had asked for it may have been closed.
        const isAbandoned = error instanceof DOMException && error.name === "AbortError";
        if (!isAbandoned || signal.aborted) throw error;
        return this.get(key, signal, load);
      }
    }
    const loading = load();
    const forget = () => {
      if (this.entries.get(key) === loading) this.entries.delete(key);
    };
    this.entries.set(key, loading);
    loading.then(() => setTimeout(forget, this.lifetimeMs), forget);
    return loading;
  }

  forget(key: string): void {
    this.entries.delete(key);
  }
}
