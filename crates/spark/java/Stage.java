// The one kind of RDD: each partition is the outcome of one native program.
package ferrodml;

import java.io.Serializable;
import java.util.ArrayList;
import org.apache.spark.Partition;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.rdd.RDD;
import org.apache.spark.util.LongAccumulator;
import scala.collection.Iterator;

/** Its elements are the pairs of a key and bytes that the program emits, or else one {@link Block}. */
final class Stage extends RDD {
    final int count;
    final byte[] program;
    /** For each input, the position of its dependency, or the broadcasts: one for each partition, or one for all. */
    final Object[] inputs;
    final LongAccumulator moved;
    final Broadcast hadoop;

    Stage(SparkContext context, ArrayList dependencies, int count, byte[] program, Object[] inputs,
            LongAccumulator moved, Broadcast hadoop) {
        super(context, Scala.list(dependencies), Scala.ANY);
        this.count = count;
        this.program = program;
        this.inputs = inputs;
        this.moved = moved;
        this.hadoop = hadoop;
    }

    public Partition[] getPartitions() {
        Partition[] partitions = new Partition[count];
        for (int index = 0; index < count; index++) {
            partitions[index] = new Part(index);
        }
        return partitions;
    }

    public Iterator compute(Partition partition, TaskContext context) {
        return Scala.list(new Task(this, partition.index(), context).run()).iterator();
    }

    static final class Part implements Partition, Serializable {
        private final int index;

        Part(int index) {
            this.index = index;
        }

        public int index() {
            return index;
        }

        /** Scala's compiler would supply this for the trait. */
        public boolean org$apache$spark$Partition$$super$equals(Object other) {
            return this == other;
        }
    }
}
