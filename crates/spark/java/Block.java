// A parcel of matrices in native memory, as Spark caches it.
package ferrodml;

import java.io.Externalizable;
import java.io.IOException;
import java.io.ObjectInput;
import java.io.ObjectOutput;
import org.apache.spark.util.KnownSizeEstimation;

/** Spark counts its size against the storage memory, and closes it when it leaves the cache. */
public final class Block implements Externalizable, AutoCloseable, KnownSizeEstimation {
    private Allocation allocation;
    /** Whether it has come from another executor or from disk, and no task has counted that yet. */
    private boolean hasArrived;

    /** For {@link #readExternal}. Janino renames private methods, so `readObject` would never be found. */
    public Block() {}

    Block(long parcel) {
        allocation = Allocation.of(this, parcel);
    }

    static Block decode(byte[] bytes) {
        return new Block(Native.decode(Native.pool(), bytes));
    }

    long parcel() {
        return allocation.parcel();
    }

    synchronized long takeArrivedBytes() {
        long bytes = hasArrived ? allocation.bytes : 0L;
        hasArrived = false;
        return bytes;
    }

    public long estimatedSize() {
        return Memory.Own.charge(allocation.bytes);
    }

    public synchronized void close() {
        allocation.free();
    }

    public synchronized void writeExternal(ObjectOutput out) throws IOException {
        byte[] bytes = Native.encode(parcel());
        out.writeInt(bytes.length);
        out.write(bytes);
    }

    public void readExternal(ObjectInput in) throws IOException {
        byte[] bytes = new byte[in.readInt()];
        in.readFully(bytes);
        allocation = Allocation.of(this, Native.decode(Native.pool(), bytes));
        hasArrived = true;
    }
}
