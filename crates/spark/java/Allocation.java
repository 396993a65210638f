// Frees the native memory of a block, also of one that Spark drops without closing it.
package ferrodml;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.Set;

final class Allocation extends WeakReference {
    private static final Set LIVE = new HashSet();
    private static long liveBytes;
    /** The least that was live since the last sweep. */
    private static long lowBytes;
    /** Small blocks have a cost too, so that they cannot pile up. */
    private static final long OVERHEAD = 1024L;

    final long bytes;
    private long parcel;

    private Allocation(Block block, long parcel) {
        super(block);
        this.parcel = parcel;
        bytes = Native.size(parcel) + OVERHEAD;
    }

    static synchronized Allocation of(Block block, long parcel) {
        // The collector feels no pressure from native memory, and would not run by itself.
        if (liveBytes - lowBytes > Memory.Own.GARBAGE) {
            sweep();
        }
        Allocation allocation = new Allocation(block, parcel);
        LIVE.add(allocation);
        liveBytes += allocation.bytes;
        return allocation;
    }

    private static void sweep() {
        System.gc();
        for (Object item : new ArrayList(LIVE)) {
            if (((Allocation) item).get() == null) {
                ((Allocation) item).free();
            }
        }
        lowBytes = liveBytes;
    }

    long parcel() {
        synchronized (Allocation.class) {
            if (parcel == 0L) {
                throw new IllegalStateException("the block has left the cache");
            }
            return parcel;
        }
    }

    void free() {
        synchronized (Allocation.class) {
            if (LIVE.remove(this)) {
                Native.free(parcel);
                parcel = 0L;
                liveBytes -= bytes;
                lowBytes = Math.min(lowBytes, liveBytes);
            }
        }
    }
}
