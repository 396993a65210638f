// Scala's collections, made in a way that compiles against Scala 2.12 and 2.13.
package ferrodml;

import java.util.ArrayList;
import scala.collection.immutable.$colon$colon;
import scala.collection.immutable.List;
import scala.collection.immutable.Nil$;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

final class Scala {
    static final ClassTag ANY = ClassTag$.MODULE$.AnyRef();

    static List list(ArrayList items) {
        List list = Nil$.MODULE$;
        for (int index = items.size() - 1; index >= 0; index--) {
            list = new $colon$colon(items.get(index), list);
        }
        return list;
    }

    static List range(int start, int end) {
        ArrayList numbers = new ArrayList();
        for (int number = start; number < end; number++) {
            numbers.add(Integer.valueOf(number));
        }
        return list(numbers);
    }
}
